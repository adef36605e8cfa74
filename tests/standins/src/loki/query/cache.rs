//! The results cache. Of log queries it keeps only that nothing was found, so an early look preserves a false gap.

use std::collections::BTreeMap;
use std::ops::Range;

use super::scan::Hit;
use super::{HOUR, hour_of};
use crate::loki::chunks::Nanos;

/// A split that ended this recently is not cached.
const FRESH: Nanos = HOUR / 6;

/// Where one tenant's one query found nothing, by hour.
#[derive(Default)]
pub(super) struct Gaps(BTreeMap<Nanos, Vec<Range<Nanos>>>);

impl Gaps {
    pub(super) fn hide(&self, at: Nanos) -> bool {
        self.0.get(&hour_of(at)).is_some_and(|gaps| gaps.iter().any(|gap| gap.contains(&at)))
    }

    /// Notes each split of `searched` that has none of `hits`.
    pub(super) fn learn(&mut self, searched: Range<Nanos>, hits: &[Hit], now: Nanos) {
        let mut hours_with_hits: Vec<_> = hits.iter().map(|hit| hour_of(hit.at)).collect();
        hours_with_hits.dedup();
        for hour in (hour_of(searched.start)..searched.end).step_by(HOUR as usize) {
            let split = hour.max(searched.start)..searched.end.min(hour + HOUR);
            if split.end < now - FRESH && !hours_with_hits.contains(&hour) {
                let gaps = self.0.entry(hour).or_default();
                if !gaps.contains(&split) {
                    gaps.push(split);
                }
            }
        }
    }
}
