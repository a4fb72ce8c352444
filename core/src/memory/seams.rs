//! Copies and fills that run from one of the program's mappings into the next.

use troika_partitioner::{Extent, Rows};

use super::Source;
use crate::backend::Fill;
use crate::{Code, CopyEnd, Planes, Result, Stream, Wait};

type Pieces<const N: usize> = Vec<([Rows; N], Extent)>;

impl Stream {
    /// Does a copy piece by piece if it has to be, and tells whether it did.
    pub(crate) fn copy_across_mappings(
        &self,
        ends: [CopyEnd; 2],
        extent: Extent,
        planes: Planes,
        wait: Wait,
    ) -> Result<bool> {
        let [from, to] = ends;
        let at = |[source, target]: [Rows; 2]| {
            (
                CopyEnd {
                    rows: source,
                    ..from
                },
                CopyEnd { rows: target, ..to },
            )
        };
        if planes.depth > 1
            && ends
                .iter()
                .any(|end| self.room_in_mapping(end.rows.start).is_some())
        {
            for z in (0..planes.depth).rev() {
                let plane = |rows: Rows, pitch: u64| Rows {
                    start: rows.start.saturating_add(pitch.saturating_mul(z)),
                    ..rows
                };
                let (from, to) = at([
                    plane(from.rows, planes.from_pitch),
                    plane(to.rows, planes.to_pitch),
                ]);
                self.copy(from, to, extent, wait)?;
            }
            return Ok(true);
        }
        let Some(pieces) = self.runs_within_mappings([from.rows, to.rows], extent)? else {
            return Ok(false);
        };
        // The last goes first: if the other end is too short, nothing is written.
        for (rows, extent) in pieces.into_iter().rev() {
            let (from, to) = at(rows);
            self.copy(from, to, extent, wait)?;
        }
        Ok(true)
    }

    /// The same for a fill.
    pub(crate) fn fill_across_mappings(&self, fill: &Fill, wait: Wait) -> Result<bool> {
        let Some(pieces) = self.runs_within_mappings([fill.to], fill.extent)? else {
            return Ok(false);
        };
        for ([to], extent) in pieces {
            self.fill(
                &Fill {
                    to,
                    extent,
                    ..*fill
                },
                wait,
            )?;
        }
        Ok(true)
    }

    /// The bytes from `address` to the end of the program's mapping that holds it.
    fn room_in_mapping(&self, address: u64) -> Option<u64> {
        let found = self.context.machine.allocations.containing(address)?;
        matches!(found.source, Source::Mapped).then(|| found.range.end - address)
    }

    /// Cuts rows that run from one of the program's mappings into the next, which may be
    /// another device's, into pieces that do not: where each of `ends` then starts, and the extent.
    /// `None` if no end does.
    fn runs_within_mappings<const N: usize>(
        &self,
        ends: [Rows; N],
        extent: Extent,
    ) -> Result<Option<Pieces<N>>> {
        let room = |address| self.room_in_mapping(address);
        let span = |rows: &Rows| {
            rows.pitch
                .saturating_mul(extent.height - 1)
                .saturating_add(extent.width)
        };
        let rooms = ends.map(|rows| room(rows.start));
        if !ends
            .iter()
            .zip(rooms)
            .any(|(rows, room)| room.is_some_and(|room| room < span(rows)))
        {
            return Ok(None);
        }
        Code::INVALID_VALUE.unless(
            ends.iter()
                .all(|rows| rows.start.checked_add(span(rows)).is_some()),
        )?;
        let mut runs = Vec::new();
        let (mut row, mut column) = (0, 0);
        while row < extent.height {
            let at = ends.map(|rows| Rows {
                start: rows.start + row * rows.pitch + column,
                ..rows
            });
            let mut piece = Extent {
                width: extent.width - column,
                height: if column == 0 { extent.height - row } else { 1 },
            };
            for (rows, _) in at.iter().zip(rooms).filter(|(_, room)| room.is_some()) {
                let room = room(rows.start).ok_or(Code::INVALID_VALUE)?;
                piece.width = piece.width.min(room);
                piece.height = piece
                    .height
                    .min((room - piece.width) / rows.pitch.max(1) + 1);
            }
            column += piece.width;
            if column < extent.width {
                piece.height = 1;
            } else {
                (row, column) = (row + piece.height, 0);
            }
            runs.push((at, piece));
        }
        Ok(Some(runs))
    }
}
