//! The parts' usages of one allocation when they meet: twins, private copies and old values.
//!
//! Without a fence or an ordered access, nothing orders one block's accesses against another's. So
//! any block may have come last to an element, and any read may have come before another's write.
//! An ordered reduction may order them, so a kernel with one gets only private copies.

use std::ops::Range;

use troika_ptx::analysis::{AccessKind, Update};

use super::{Method, Refusal, Shared, Unsplit};
use crate::Region;
use crate::footprint::{Launch, Trace, Usage};
use crate::region::hull_of;

/// Each range is merged by a kernel of its own. More than this give way to their hull.
const MAX_RANGES: usize = 32;

/// The ranges of one allocation that parts must share, and what each part uses besides. `exact` and
/// `traces` are by part.
pub(super) fn share(
    launch: &Launch,
    exact: Vec<Usage>,
    traces: &[Vec<Trace>],
) -> Result<(Vec<Shared>, Vec<Usage>), Refusal> {
    let end = exact[0].allocation.end;
    let mut shared: Vec<Shared> = Vec::new();
    let mut methods = Vec::new();
    for range in contested(&exact) {
        let with_method = |range| method_for(&range, end, traces).map(|method| (range, method));
        match with_method(range.clone()) {
            Ok(found) => methods.push(found),
            Err(refusal) => {
                let fields = fields(&range, traces).ok_or(refusal)?.into_iter();
                methods.extend(fields.map(with_method).collect::<Result<Vec<_>, _>>()?);
            }
        }
    }
    for (range, method) in methods {
        match shared.last_mut() {
            Some(last) if last.range.end == range.start && last.method == method => {
                last.range.end = range.end;
            }
            _ => shared.push(Shared {
                range,
                method,
                by_part: Vec::new(),
            }),
        }
    }
    if let Some(ordered) = launch.accesses().find(|it| it.ordered)
        && depends_on_order(launch, &shared, traces)
    {
        return Err(Unsplit::Atomic.at(ordered.line));
    }
    match read_of_output(launch, traces) {
        Some(read) if launch.has_stopped_searching() => Err(Unsplit::TooComplex.at(read.line())),
        Some(read) => Err(Unsplit::ReadsOtherPart.at(read.line())),
        None => Ok(()),
    }?;
    let usages = beside(&shared, &exact);
    for it in &mut shared {
        // No aligned access reaches the bytes at the end of an allocation that make no whole element.
        let element = u64::from(element_bytes(it.method));
        it.range.end -= it.range.end % element;
        let written = |usage: &Usage| {
            let inside = usage.writes.iter().filter_map(|r| r.hull_within(&it.range));
            let Range { start, end } = inside.reduce(hull_of)?;
            Some(start - start % element..end.next_multiple_of(element))
        };
        it.by_part = exact.iter().map(written).collect();
    }
    Ok((shared, usages))
}

/// What the parts use outside the shared ranges, as wide as it can be without their writes meeting.
fn beside(shared: &[Shared], exact: &[Usage]) -> Vec<Usage> {
    let wide = exact.iter().map(|it| unshared(it.widened(), shared));
    let mut wide: Vec<_> = wide.collect();
    if !contested(&wide).is_empty() {
        for (wide, exact) in wide.iter_mut().zip(exact) {
            wide.writes = unshared(exact.clone(), shared).writes;
        }
    }
    wide
}

/// What is left of a usage once the shared ranges are accounted for.
pub(super) fn unshared(mut usage: Usage, shared: &[Shared]) -> Usage {
    for Shared { range, method, .. } in shared {
        let cut = |regions: &mut Vec<Region>| {
            *regions = regions.iter().flat_map(|it| it.without(range)).collect();
        };
        cut(&mut usage.writes);
        cut(&mut usage.certain_writes);
        if let Method::Private(_) = method {
            cut(&mut usage.reads);
        }
    }
    usage
}

/// Disjoint ranges, in order, that hold every byte which two parts may write.
fn contested(usages: &[Usage]) -> Vec<Range<u64>> {
    let mut ranges = Vec::new();
    for (index, usage) in usages.iter().enumerate() {
        for theirs in usages[..index].iter().flat_map(|other| &other.writes) {
            for mine in usage.writes.iter().filter(|it| it.may_overlap(theirs)) {
                let hull = mine.hull_within(&theirs.hull());
                ranges.extend(hull.and_then(|hull| theirs.hull_within(&hull)));
            }
        }
    }
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|later, earlier| {
        let overlaps = later.start < earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(later.end);
        }
        overlaps
    });
    if ranges.len() > MAX_RANGES {
        return ranges.into_iter().reduce(hull_of).into_iter().collect();
    }
    ranges
}

/// The range, cut wherever a write starts or ends: the fields of a struct may each have their own
/// operation. `None` if there are too many.
fn fields(range: &Range<u64>, traces: &[Vec<Trace>]) -> Option<Vec<Range<u64>>> {
    let writes = traces.iter().flatten().filter(|it| it.update().is_some());
    let hulls = writes.flat_map(|it| &it.regions).map(Region::hull);
    let ends = hulls.flat_map(|it| [it.start, it.end]);
    let inner = ends.filter(|at| range.contains(at));
    let mut cuts: Vec<_> = inner.chain([range.start, range.end]).collect();
    cuts.sort_unstable();
    cuts.dedup();
    (cuts.len() <= MAX_RANGES).then(|| cuts.windows(2).map(|it| it[0]..it[1]).collect())
}

/// The one method that suits every access to the range, in an allocation that stops at `end`.
fn method_for(range: &Range<u64>, end: u64, traces: &[Vec<Trace>]) -> Result<Method, Refusal> {
    let region = Region::contiguous(range.clone());
    let inside = || traces.iter().flatten().filter(|it| it.may_overlap(&region));
    let writes = || inside().filter(|it| it.kind() != AccessKind::Read);
    let is_store = |it: &&Trace| matches!(it.update(), Some(Update::Store { .. }));
    let (method, refusal) = match writes().find(|it| !is_store(it)) {
        Some(atomic) => {
            let method = match (common(inside().map(Trace::update)), atomic.update()) {
                (Some(_), Some(Update::Reduce(reduction))) => Some(Method::Private(reduction)),
                _ => None,
            };
            (method, Unsplit::Atomic.at(atomic.line()))
        }
        None => {
            let scalar = |it: &Trace| match it.update() {
                Some(Update::Store { scalar_bytes, .. }) => scalar_bytes,
                _ => it.bytes(),
            };
            let width = common(writes().map(Trace::bytes)).filter(|&bytes| bytes <= 16);
            let width = width.or_else(|| common(writes().map(scalar)));
            let refusal = match writes().min_by_key(|it| it.is_known) {
                Some(it) if it.is_known => Unsplit::OverlappingWrites.at(it.line()),
                Some(it) => Unsplit::DataDependentWrite.at(it.line()),
                None => Unsplit::Fragmented.into(),
            };
            let method = width.map(|element_bytes| Method::Twin { element_bytes });
            (method, refusal)
        }
    };
    let has_whole_elements = |&method: &Method| {
        let element = u64::from(element_bytes(method));
        range.start.is_multiple_of(element)
            && range.start + element <= range.end
            && (range.end == end || range.end.is_multiple_of(element))
    };
    method.filter(has_whole_elements).ok_or(refusal)
}

/// A read at a known address of what another part writes at a known address. The old value would be
/// legal there too, but such a program most likely counts on the order that blocks tend to run in.
fn read_of_output<'t, 'a>(launch: &Launch, traces: &'t [Vec<Trace<'a>>]) -> Option<&'t Trace<'a>> {
    let known = |part: usize| traces[part].iter().filter(|it| it.is_known);
    (0..traces.len()).find_map(|reader| {
        let mut reads = known(reader).filter(|it| it.kind() == AccessKind::Read);
        reads.find(|read| {
            let others = (0..traces.len()).filter(|&writer| writer != reader);
            others.flat_map(known).any(|write| {
                write.kind() != AccessKind::Read
                    && !write.raises_flag()
                    && launch.may_meet(read, write)
            })
        })
    })
}

/// Whether the order of the blocks could matter: to a twin, or to a read of what another part writes.
fn depends_on_order(launch: &Launch, shared: &[Shared], traces: &[Vec<Trace>]) -> bool {
    let is_read = |it: &&Trace| it.kind() == AccessKind::Read;
    let reads_others = |reader: usize| {
        let others = traces.iter().enumerate().filter(|it| it.0 != reader);
        let mut writes = others.flat_map(|it| it.1).filter(|it| !is_read(it));
        writes.any(|write| {
            (traces[reader].iter().filter(is_read)).any(|it| launch.may_meet(it, write))
        })
    };
    shared
        .iter()
        .any(|it| matches!(it.method, Method::Twin { .. }))
        || (0..traces.len()).any(reads_others)
}

fn element_bytes(method: Method) -> u32 {
    match method {
        Method::Twin { element_bytes } => element_bytes,
        Method::Private(reduction) => reduction.bytes(),
    }
}

/// The item, if all are equal.
fn common<T: PartialEq>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let first = items.next()?;
    items.all(|item| item == first).then_some(first)
}
