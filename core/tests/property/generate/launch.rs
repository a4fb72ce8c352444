//! Chooses a launch's kernel, shape and arguments.

use troika_core::Extent;

use super::Generator;
use crate::kernel::{Kernel, Passed, Pointer, Role, pick};
use crate::program::{
    Argument, Data, FIRST_VARIABLE, HOST_BUFFER, Launch, Place, Transfer, Window,
};

impl Generator {
    /// It may first upload data that the kernel needs.
    pub(super) fn launch(&mut self) -> Launch {
        let kernel = self.random.usize(..self.kernels.len());
        let latest = self.domains[kernel].filter(|_| !self.one_in(3));
        let domain = latest.unwrap_or_else(|| self.kernels[kernel].walks.domain(&mut self.random));
        self.domains[kernel] = Some(domain);
        let ([w, h, d], n) = (domain.sizes, domain.points);
        let numbers = [w, h, d, n, self.random.u32(1..6), self.random.u32(..)];
        let mut arguments = numbers.map(Argument::Number).to_vec();
        // What earlier arguments take, as places and ends.
        let mut taken: Vec<(Place, i64)> = Vec::new();
        for pointer in self.kernels[kernel].pointers.clone() {
            let width = i64::from(pointer.width);
            let mut place = match (pointer.role, taken.last()) {
                (Role::End, Some(&(begin, offset))) => Place { offset, ..begin },
                _ => self.place_for(pointer, n, &taken),
            };
            taken.push((place, place.offset + width * i64::from(n * pointer.spread)));
            if pointer.role == Role::End {
                place.offset = taken[taken.len() - 2].0.offset + width * i64::from(n);
            }
            self.prepare(pointer.role, place, n);
            arguments.push(match pointer.passed {
                Passed::Optional if self.one_in(2) => Argument::Null,
                Passed::Hidden => Argument::Hidden(place),
                Passed::Biased(by) => {
                    place.offset -= i64::from(by) * width;
                    Argument::Pointer(place)
                }
                _ => Argument::Pointer(place),
            });
        }
        Launch {
            kernel: self.kernels[kernel].name.clone(),
            shape: domain.shape,
            arguments,
        }
    }

    /// Mostly a buffer of its own, and now and then the rest of another argument's, or the same bytes.
    fn place_for(&mut self, pointer: Pointer, n: u32, taken: &[(Place, i64)]) -> Place {
        let bytes = i64::from(pointer.width * n * pointer.spread);
        let aligned = |offset: i64| offset / i64::from(pointer.width) * i64::from(pointer.width);
        let mut place = Place::start_of(0);
        for attempt in 0..12 {
            place = Place::start_of(match self.random.u32(..60) {
                0 => HOST_BUFFER,
                1 => FIRST_VARIABLE + self.random.usize(1..3),
                _ => self.random.usize(..self.buffers),
            });
            let room = self.reference.contents.sizes[place.buffer] as i64 - bytes;
            let other = taken
                .iter()
                .rfind(|(other, _)| other.buffer == place.buffer);
            place.offset = match (other, self.random.u32(..12)) {
                (Some((other, _)), 0) => aligned(other.offset),
                (Some(&(_, end)), choice) if choice < 3 || attempt > 6 => aligned(end + 15),
                (Some(_), _) => continue,
                (None, 0) => aligned(room),
                (None, 1) => aligned(self.random.i64(0..=room.max(0))),
                (None, _) => (self.band * self.stream as i64).min(aligned(room)),
            };
            if (0..=room).contains(&place.offset) {
                break;
            }
        }
        place
    }

    fn prepare(&mut self, role: Role, place: Place, n: u32) {
        let random = &mut self.random;
        let words: Vec<_> = match role {
            Role::Indices => {
                let limit = pick(random, &[n, n, n.min(8)]);
                (0..n).map(|_| random.u32(..limit)).collect()
            }
            Role::Floats => (0..n)
                .map(|_| pick(random, &[0f32, -0.0, 3.0]).to_bits())
                .collect(),
            _ => return,
        };
        let data = Data(words.into_iter().flat_map(u32::to_le_bytes).collect());
        let pitch = data.0.len() as u64;
        let window = Window { place, pitch };
        self.upload(Transfer {
            window,
            extent: Extent::linear(pitch),
            data,
        });
    }

    fn kernel_of(&self, launch: &Launch) -> &Kernel {
        let mut kernels = self.kernels.iter();
        kernels.find(|it| it.name == launch.kernel).unwrap()
    }

    /// The buffers that a launch names, and the variables that its kernel does.
    pub(super) fn buffers_of(&self, launch: &Launch) -> Vec<usize> {
        let passed = launch
            .arguments
            .iter()
            .filter_map(|argument| match argument {
                Argument::Pointer(place) | Argument::Hidden(place) => Some(place.buffer),
                _ => None,
            });
        let variables = self.kernel_of(launch).variables.iter();
        passed
            .chain(variables.map(|nth| FIRST_VARIABLE + nth))
            .collect()
    }

    /// The same launch with an input and an output exchanged, as an iteration makes it.
    pub(super) fn swapped(&self, launch: &Launch) -> Launch {
        let pointers = &self.kernel_of(launch).pointers;
        let first = |role| pointers.iter().position(|pointer| pointer.role == role);
        let mut swapped = launch.clone();
        if let (Some(a), Some(b), None) =
            (first(Role::Input), first(Role::Output), first(Role::End))
            && pointers[a].passed == pointers[b].passed
        {
            swapped.arguments[crate::kernel::NUMBERS..].swap(a, b);
        }
        swapped
    }
}
