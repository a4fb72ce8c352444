//! Allocations, and transfers between the host and parts of them.

use troika_core::Extent;
use troika_core::backend::GRANULE;

use super::Generator;
use super::order::HOST;
use crate::kernel::{one_in, pick};
use crate::program::{
    BUFFER_BYTES, BUFFERS, Call, Data, FIRST_VARIABLE, HOST_BUFFER, Memory, Place, Transfer,
    Window, Work,
};
use crate::reference::Touched;

impl Generator {
    pub(super) fn free(&mut self, buffer: usize) {
        self.graphs.fill(None);
        if !self.is_pooled[buffer] {
            return self.push(Call::Free { buffer });
        }
        let (window, extent) = self.whole(buffer);
        let (data, mut touched) = (self.data(extent), Touched::default());
        let transfer = Transfer {
            window,
            extent,
            data,
        };
        self.reference
            .contents
            .write(&transfer, &mut touched)
            .unwrap();
        let stream = self.stream;
        self.push_ordered(stream, touched, Call::FreeAsync { stream, buffer });
    }

    pub(super) fn allocate(&mut self, buffer: usize) {
        let random = &mut self.random;
        let bytes = match random.u32(..4) {
            0 => random.u64(256..BUFFER_BYTES),
            _ => pick(random, &[1024, 2048, 4096, BUFFER_BYTES]),
        };
        let memory = match (buffer, self.is_large) {
            (HOST_BUFFER, _) => pick(random, &[Memory::Pinned, Memory::Pinned, Memory::Managed]),
            // The buffer starts its allocation, or lies across the edge of a granule.
            (_, true) => Memory::Device {
                before: (random.u64(..3) * GRANULE).saturating_sub(16 * random.u64(..32)),
                after: GRANULE / 2 + random.u64(..GRANULE),
            },
            _ if one_in(random, 5) => Memory::Pooled {
                stream: self.stream,
            },
            _ => Memory::Device {
                before: 0,
                after: 0,
            },
        };
        self.is_pooled[buffer] = matches!(memory, Memory::Pooled { .. });
        self.reference.contents.sizes[buffer] = bytes;
        self.push(Call::Allocate {
            buffer,
            bytes,
            memory,
        });
        let (window, extent) = self.whole(buffer);
        if self.one_in(6) {
            let value = self.random.u32(..256);
            self.issue(Work::Fill {
                to: window,
                extent,
                value,
                element_bytes: 1,
            });
            return;
        }
        let data = self.data(extent);
        self.upload(Transfer {
            window,
            extent,
            data,
        });
    }

    fn data(&mut self, extent: Extent) -> Data {
        let mut data = vec![0; extent.bytes() as usize];
        self.random.fill(&mut data);
        Data(data)
    }

    pub(super) fn whole(&self, buffer: usize) -> (Window, Extent) {
        let (place, pitch) = (
            Place::start_of(buffer),
            self.reference.contents.sizes[buffer],
        );
        (Window { place, pitch }, Extent::linear(pitch))
    }

    pub(super) fn any_buffer(&mut self) -> usize {
        match self.random.u32(..6) {
            0 => HOST_BUFFER,
            1 => self.random.usize(FIRST_VARIABLE..BUFFERS),
            _ => self.random.usize(..self.buffers),
        }
    }

    /// Some rows of a buffer, in whole units. Kernels use the start of a buffer most.
    pub(super) fn window(&mut self, buffer: usize, unit: u64) -> (Window, Extent) {
        let random = &mut self.random;
        let size = self.reference.contents.sizes[buffer];
        let band = self.band as u64;
        let skipped = (band * self.stream as u64).min(size - 256) / unit;
        let reach = if band > 0 {
            band
        } else {
            pick(random, &[256, 1024, size])
        };
        let units = (size / unit - skipped).min(reach / unit);
        let first = random.u64(..units / 2) * random.u64(..2);
        let height = if one_in(random, 3) {
            random.u64(2..9)
        } else {
            1
        };
        let pitch = (units - first) / height;
        let width = if one_in(random, 4) {
            pitch
        } else {
            random.u64(1..=pitch)
        };
        let place = Place {
            buffer,
            offset: ((skipped + first) * unit) as i64,
        };
        let (pitch, width) = (pitch * unit, width * unit);
        (Window { place, pitch }, Extent { width, height })
    }

    /// Fills more separate bytes than the dependency graph remembers of a stream.
    pub(super) fn flurry(&mut self) {
        let buffer = self.random.usize(..self.buffers);
        let end = self.reference.contents.sizes[buffer] as i64;
        for value in 1..self.random.u32(48..64) {
            let offset = end - 2 * i64::from(value);
            let to = Window {
                place: Place { buffer, offset },
                pitch: 1,
            };
            self.issue(Work::Fill {
                to,
                extent: Extent::linear(1),
                value,
                element_bytes: 1,
            });
        }
    }

    /// Lets the host write or read a part of a buffer.
    pub(super) fn transfer(&mut self, buffer: usize) {
        let (window, extent) = self.window(buffer, 1);
        if self.one_in(3) {
            return self.download(window, extent);
        }
        let data = self.data(extent);
        self.upload(Transfer {
            window,
            extent,
            data,
        });
    }

    pub(super) fn upload(&mut self, transfer: Transfer) {
        let (stream, is_async) = (self.stream, !self.one_in(3));
        let by_host = transfer.window.place.buffer == HOST_BUFFER && !self.one_in(4);
        let Some(touched) =
            self.attempt(|reference, touched| reference.contents.write(&transfer, touched))
        else {
            return;
        };
        match by_host {
            true => self.push_ordered(HOST, touched, Call::HostWrite(transfer)),
            false => self.push_ordered(
                stream,
                touched,
                Call::Upload {
                    stream,
                    is_async,
                    transfer,
                },
            ),
        }
    }

    pub(super) fn download(&mut self, window: Window, extent: Extent) {
        let (stream, is_async, mut touched) = (self.stream, self.one_in(2), Touched::default());
        let data = Data(
            self.reference
                .contents
                .read(window, extent, &mut touched)
                .unwrap(),
        );
        let transfer = Transfer {
            window,
            extent,
            data,
        };
        match window.place.buffer == HOST_BUFFER && !self.one_in(4) {
            true => self.push_ordered(HOST, touched, Call::HostRead(transfer)),
            false => self.push_ordered(
                stream,
                touched,
                Call::Download {
                    stream,
                    is_async,
                    transfer,
                },
            ),
        }
    }
}
