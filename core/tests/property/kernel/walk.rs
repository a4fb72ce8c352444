//! How a kernel's threads share out its points.

use fastrand::Rng;
use troika_core::LaunchShape;

use super::text::Value;
use super::{Passed, Role, Writer, one_in, pick};

const MOST_POINTS: u32 = 400;

/// The way along one axis.
#[derive(Clone, Copy, PartialEq)]
enum Walk {
    /// A thread for each point, and some to spare.
    Guarded,
    /// None to spare, and no guard.
    Exact,
    /// The last block takes the first points.
    Backward,
    /// Neighbouring points go to neighbouring blocks.
    Interleaved,
    GridStride,
    /// Each thread takes this many neighbouring points.
    Chunks(u32),
    /// A block for each point.
    Blocks,
    /// One block, whose threads stride.
    BlockStride,
    /// The blocks of a 2D grid, counted in a row.
    Folded,
    /// A grid-stride loop of a pointer, from a begin to an end.
    Pointers,
}

pub struct Walks {
    /// For x and the axes after it: the way, and the axis of the grid.
    axes: Vec<(Walk, usize)>,
    /// One axis of `n` points is walked, and x and y come from dividing by `w`.
    is_flat: bool,
}

#[derive(Clone, Copy)]
pub struct Domain {
    pub shape: LaunchShape,
    pub sizes: [u32; 3],
    pub points: u32,
}

impl Walks {
    pub fn generate(random: &mut Rng) -> Self {
        use Walk::*;
        let rank = pick(random, &[1, 1, 1, 1, 2, 2, 2, 3]);
        let mut order = [0, 1, 2];
        if one_in(random, 5) {
            random.shuffle(&mut order);
        }
        let mut walk = || match (random.u32(..22), rank) {
            (0..3, _) => Exact,
            (3, _) => Backward,
            (4, _) => Interleaved,
            (5..8, _) => GridStride,
            (8, _) => Chunks(random.u32(2..4)),
            (9, _) => Blocks,
            (10, 1) => Folded,
            (10, _) => BlockStride,
            (11 | 12, 1) => Pointers,
            _ => Guarded,
        };
        let axes = order[..rank].iter().map(|&axis| (walk(), axis)).collect();
        let is_flat = rank == 1 && one_in(random, 3);
        Self { axes, is_flat }
    }

    pub fn rank(&self) -> usize {
        self.axes.len() + usize::from(self.is_flat)
    }

    pub fn domain(&self, random: &mut Rng) -> Domain {
        // Only a long grid has parts with an interior.
        let limits = match one_in(random, 5) {
            true => [(80, 5), (40, 2), (24, 1)],
            false => [(14, 16), (8, 4), (6, 2)],
        };
        let (most_blocks, most_threads) = limits[self.axes.len() - 1];
        let is_one_block = one_in(random, 12);
        loop {
            let (mut grid, mut block, mut sizes) = ([1; 3], [1; 3], [1; 3]);
            for (size, &(walk, axis)) in sizes.iter_mut().zip(&self.axes) {
                if walk != Walk::BlockStride && !is_one_block {
                    grid[axis] = random.u32(1..=most_blocks);
                }
                if walk != Walk::Blocks {
                    block[axis] = random.u32(1..=most_threads);
                }
                if walk == Walk::Folded {
                    grid[(axis + 1) % 3] = random.u32(1..4);
                }
                let mut threads = grid[axis] * block[axis];
                match walk {
                    Walk::Chunks(points) => threads *= points,
                    Walk::Folded => threads *= grid[(axis + 1) % 3],
                    _ => {}
                }
                *size = match walk {
                    Walk::Exact | Walk::Blocks => threads,
                    Walk::GridStride | Walk::BlockStride | Walk::Pointers => {
                        random.u32(1..=4 * threads)
                    }
                    // Now and then, whole blocks have nothing to do.
                    _ if one_in(random, 8) => random.u32(1..=threads),
                    _ => threads - random.u32(..block[axis]),
                };
            }
            let points = sizes.iter().product();
            if self.is_flat {
                let widths: Vec<_> = (1..=points).filter(|w| points % w == 0).collect();
                sizes[0] = pick(random, &widths);
                sizes[1] = points / sizes[0];
            }
            if points <= MOST_POINTS {
                let shape = LaunchShape { grid, block };
                return Domain {
                    shape,
                    sizes,
                    points,
                };
            }
        }
    }
}

impl Writer<'_> {
    /// Writes the walks from the `done`th outermost on, and the body inside them.
    pub(super) fn walk(&mut self, walks: &Walks, done: usize) {
        let Some(nth) = walks.axes.len().checked_sub(done + 1) else {
            return self.at_point(walks);
        };
        let (walk, axis) = walks.axes[nth];
        let size = [self.sizes[nth], self.n][usize::from(walks.is_flat)];
        let [thread, threads, mut block, blocks] =
            ["tid", "ntid", "ctaid", "nctaid"].map(|name| self.text.special(name, axis));
        let inside = |writer: &mut Self, at| {
            writer.point[nth] = at;
            writer.walk(walks, done + 1);
        };
        if walk == Walk::Backward {
            let last = self.text.binary("add.s32", blocks, -1);
            block = self.text.binary("sub.s32", last, block);
        } else if walk == Walk::Folded {
            let row = self.text.special("ctaid", (axis + 1) % 3);
            block = self.text.mad(row, blocks, block);
        }
        let mut at = self.text.mad(block, threads, thread);
        if walk == Walk::Interleaved {
            at = self.text.mad(thread, blocks, block);
        } else if (walk, axis) == (Walk::Guarded, 0) && self.one_in(12) {
            at = self.text.word();
            self.text.call("column", &[], Some(at));
        }
        let all_threads = self.text.binary("mul.lo.s32", threads, blocks);
        match walk {
            Walk::Exact => inside(self, at),
            Walk::Blocks => inside(self, block),
            Walk::GridStride => self.count(at, size, all_threads, inside),
            Walk::BlockStride => self.count(thread, size, threads, inside),
            Walk::Chunks(points) => {
                let first = self.text.binary("mul.lo.s32", at, points as i32);
                let end = self.text.binary("add.s32", first, points as i32);
                let end = self.text.binary("min.s32", end, size);
                self.count(first, end, 1.into(), inside);
            }
            Walk::Pointers => self.walk_pointers(at, all_threads, inside),
            _ => {
                let compare = self.pick(&["setp.lt.s32", "setp.lt.u32"]);
                let is_inside = self.text.binary(compare, at, size);
                self.when(is_inside, |writer| inside(writer, at));
            }
        }
    }

    fn walk_pointers(&mut self, at: Value, stride: Value, inside: impl FnOnce(&mut Self, Value)) {
        let begin = self.add_pointer(Role::Input, 4, Passed::Plain).base;
        let end = self.add_pointer(Role::End, 4, Passed::Plain).base;
        let first = self.text.compute("mad.wide.u32", &[at, 4.into(), begin]);
        let step = self.text.binary("mul.wide.u32", stride, 4);
        self.repeat(["u64"; 2], [first, end, step], |writer, pointer| {
            let bytes = writer.text.binary("sub.s64", pointer, begin);
            let index = writer.text.binary("shr.s64", bytes, 2);
            let (index, value) = (
                writer.text.compute("cvt.u32.u64", &[index]),
                writer.text.word(),
            );
            (writer.text).line(format_args!("ld.global.u32 {value}, [{pointer}]"));
            writer.first_term = value;
            inside(writer, index);
        });
    }

    fn at_point(&mut self, walks: &Walks) {
        let ([x, y, z], [w, h, _]) = (self.point, self.sizes);
        self.i = match walks.axes.len() {
            1 => x,
            2 => self.text.mad(y, w, x),
            _ => {
                let row = self.text.mad(z, h, y);
                self.text.mad(row, w, x)
            }
        };
        if walks.is_flat {
            let [quotient, remainder] =
                self.pick(&[["div.s32", "rem.s32"], ["div.u32", "rem.u32"]]);
            self.point[1] = self.text.binary(quotient, x, w);
            self.point[0] = self.text.binary(remainder, x, w);
            if self.one_in(2) {
                self.i = self.text.mad(self.point[1], w, self.point[0]);
            }
        }
        self.body(walks.rank());
    }
}
