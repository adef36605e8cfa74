//! The records of one look, at 16 bytes each, and where each has been seen. Sets are compared, and never counts.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use jiff::Timestamp;
use xxhash_rust::xxh3::xxh3_64;

use crate::destination::shown_as;
use crate::model::Identity;

/// An entry's time and a hash of its line. The last digits of the time are 20 more bits of hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Print {
    pub nanos: i64,
    pub line: u32,
}

impl Print {
    pub(super) fn of(time: Timestamp, line: &[u8]) -> Self {
        Self::at(nanos_of(time), line)
    }

    pub(super) fn at(nanos: i64, line: &[u8]) -> Self {
        Self { nanos, line: xxh3_64(line) as u32 }
    }
}

pub(super) fn nanos_of(time: Timestamp) -> i64 {
    time.as_nanosecond().clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

pub(super) fn time_at(nanos: i64) -> Timestamp {
    Timestamp::from_nanosecond(nanos.into()).unwrap_or_default()
}

/// The millisecond, which no shaping changes.
fn instant_of(nanos: i64) -> i64 {
    nanos.div_euclid(1_000_000)
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(super) struct Facts: u16 {
        const AT_SOURCE = 1;
        const IN_ARCHIVE = 1 << 1;
        const IN_LOKI = 1 << 2;
        const IN_QUARANTINE = 1 << 3;
        /// An entry of its time is there that no other record accounts for.
        const UNLIKE_IN_ARCHIVE = 1 << 4;
        const UNLIKE_IN_LOKI = 1 << 5;
        /// More records of its instant lack their entries than there are such others, so any of them may be missing.
        const AMBIGUOUS = 1 << 6;
        const OWED = 1 << 7;
        /// When it was archived, it was young enough for Loki.
        const TIMELY = 1 << 8;
        const PASSED_OVER = 1 << 9;
        const BORROWS_ITS_TIME = 1 << 10;
        /// The last digits of its time stay the same when it is edited.
        const KEYED = 1 << 11;
        const LONG = 1 << 12;
        /// The next poll would deliver it.
        const AHEAD = 1 << 13;
        const MISSED_BEFORE = 1 << 14;
        const REPAIRED_BEFORE = 1 << 15;
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    pub nanos: i64,
    line: u32,
    /// The number of the hour that it is counted in.
    pub hour: u16,
    pub facts: Facts,
}

impl Row {
    pub(super) fn new(Print { nanos, line }: Print, hour: u16, facts: Facts) -> Self {
        Self { nanos, line, hour, facts }
    }

    pub(super) fn print(&self) -> Print {
        Print { nanos: self.nanos, line: self.line }
    }

    pub(super) fn time(&self) -> Timestamp {
        time_at(self.nanos)
    }

    pub(super) fn has(&self, any: Facts) -> bool {
        self.facts.intersects(any)
    }

    pub(super) fn is_in_archive(&self) -> bool {
        self.has(Facts::IN_ARCHIVE | Facts::UNLIKE_IN_ARCHIVE)
    }

    /// Or in the quarantine, on its way there.
    pub(super) fn has_reached_loki(&self) -> bool {
        self.has(Facts::IN_LOKI | Facts::UNLIKE_IN_LOKI | Facts::IN_QUARANTINE)
    }
}

/// Leaves one of each print, so that a double stands for no second record.
pub(super) fn fold(rows: &mut Vec<Row>) {
    rows.sort_unstable_by_key(Row::print);
    rows.dedup_by(|next, kept| {
        let is_same = next.print() == kept.print();
        kept.facts |= if is_same { next.facts } else { Facts::empty() };
        is_same
    });
}

/// How a record may have been stored, if not as it is now.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Leeway {
    None,
    /// With another line.
    Line,
    /// With other last digits of its time too.
    Instant,
}

#[derive(Default)]
pub(super) struct Table {
    /// Folded, once they are all there.
    pub rows: Vec<Row>,
    /// What stands in Loki for each line that is too long for it.
    forms: HashMap<Print, Vec<Print>>,
    /// So that each is walked once, however many records it has.
    instants_ahead: HashSet<i64>,
}

impl Table {
    pub(super) fn take_in(&mut self, rows: &mut Vec<Row>) {
        if !rows.is_empty() {
            self.rows.append(rows);
            fold(&mut self.rows);
        }
    }

    /// [`Facts::LONG`] if Loki takes only a shorter line.
    pub(super) fn note_length(
        &mut self,
        (time, line): (Timestamp, &[u8]),
        text_of: Option<(Identity, Timestamp)>,
        longest: usize,
    ) -> Facts {
        if line.len() <= longest {
            return Facts::empty();
        }
        let forms = shown_as((time, line), text_of, longest).into_iter().map(|(time, line)| Print::of(time, &line));
        self.forms.insert(Print::of(time, line), forms.collect());
        Facts::LONG
    }

    pub(super) fn find(&self, print: Print) -> Option<usize> {
        self.rows.binary_search_by_key(&print, Row::print).ok()
    }

    /// The same, but it also takes the only row at that nanosecond. Some APIs write a record anew in each reply.
    pub(super) fn find_again(&self, print: Print) -> Option<usize> {
        let at = places(&self.rows, |nanos| nanos, print.nanos);
        self.find(print).or(Some(at.start).filter(|first| at.len() == 1 && self.rows[*first].has(Facts::KEYED)))
    }

    /// False if no row has this print.
    pub(super) fn mark(&mut self, print: Print, facts: Facts) -> bool {
        self.find(print).map(|index| self.rows[index].facts |= facts).is_some()
    }

    /// Failing the row of this print, any of its instant that has no key may be it, as another file spells it.
    pub(super) fn mark_ahead(&mut self, print: Print) {
        let instant = places(&self.rows, instant_of, print.nanos);
        if let Some(index) = self.find_again(print) {
            self.rows[index].facts |= Facts::AHEAD;
        } else if !instant.is_empty() && self.instants_ahead.insert(instant_of(print.nanos)) {
            let keyless = self.rows[instant].iter_mut().filter(|row| !row.has(Facts::KEYED));
            keyless.for_each(|row| row.facts |= Facts::AHEAD);
        }
    }

    /// The rows of this time's millisecond.
    pub(super) fn around(&self, nanos: i64) -> &[Row] {
        &self.rows[places(&self.rows, instant_of, nanos)]
    }

    pub(super) fn has_rows_within(&self, first: Timestamp, last: Timestamp) -> bool {
        let start = self.rows.partition_point(|row| instant_of(row.nanos) < instant_of(nanos_of(first)));
        self.rows.get(start).is_some_and(|row| instant_of(row.nanos) <= instant_of(nanos_of(last)))
    }

    /// Marks each long line of which `strangers` has every part, and takes the parts out.
    pub(super) fn join_parts(&mut self, strangers: &mut Vec<Row>) {
        fold(strangers);
        let mut parts = HashSet::new();
        for (whole, forms) in &self.forms {
            let Ok(index) = self.rows.binary_search_by_key(whole, Row::print) else { continue };
            let facts_of = |form| strangers.binary_search_by_key(form, Row::print).ok().map(|at| strangers[at].facts);
            let found: Option<Vec<Facts>> = forms.iter().map(facts_of).collect();
            self.rows[index].facts.extend(found.into_iter().flatten());
            parts.extend(forms.iter().copied());
        }
        strangers.retain(|stranger| !parts.contains(&stranger.print()));
    }

    /// Lets each of the `strangers`, which are no row's entries, stand for one row that has the leeway. That row gets
    /// `unlike` and the facts of its partner, but for where that was seen. Leaves those that stand for none.
    pub(super) fn pair(&mut self, strangers: &mut Vec<Row>, unlike: Facts, leeway: impl Fn(&Row) -> Leeway) {
        fold(strangers);
        let mut left = Vec::new();
        for others in strangers.chunk_by(|a, b| instant_of(a.nanos) == instant_of(b.nanos)) {
            let group = places(&self.rows, instant_of, others[0].nanos);
            left.extend(pair_at_one_instant(&mut self.rows[group], others, unlike, &leeway));
        }
        *strangers = left;
    }
}

fn places(rows: &[Row], key: fn(i64) -> i64, nanos: i64) -> Range<usize> {
    let start = rows.partition_point(|row| key(row.nanos) < key(nanos));
    // Most have one row or none, so the end is looked for close by first.
    let near = rows[start..].get(..4).filter(|near| key(near[3].nanos) != key(nanos)).unwrap_or(&rows[start..]);
    start..start + near.partition_point(|row| key(row.nanos) == key(nanos))
}

fn pair_at_one_instant(rows: &mut [Row], others: &[Row], unlike: Facts, leeway: impl Fn(&Row) -> Leeway) -> Vec<Row> {
    let join = |row: &mut Row, other: Row| row.facts |= unlike | other.facts & (Facts::OWED | Facts::TIMELY);
    let mut others = others.to_vec();
    let likenesses: [fn(&Row) -> i64; 2] = [|row| row.nanos, |row| row.line.into()];
    for likeness in likenesses {
        let mut alike = HashMap::<i64, Vec<Row>>::new();
        others.drain(..).for_each(|other| alike.entry(likeness(&other)).or_default().push(other));
        for row in rows.iter_mut().filter(|row| !row.has(unlike) && leeway(row) != Leeway::None) {
            alike.get_mut(&likeness(row)).and_then(Vec::pop).into_iter().for_each(|other| join(row, other));
        }
        others.extend(alike.into_values().flatten());
        others.sort_unstable_by_key(Row::print);
    }
    // One with the line of a row is a copy of that, and stands for no other.
    let lines: HashSet<u32> = rows.iter().map(|row| row.line).collect();
    // But one just before it is its elder twin, which the table has as another file spells it. If a row of another
    // line has been found, that may be the one.
    let found: HashSet<u32> = rows.iter().filter(|row| leeway(row) == Leeway::None).map(|row| row.line).collect();
    let is_alone = |row: &&Row| found.len() == usize::from(found.contains(&row.line));
    let mut twins: HashSet<Print> = rows.iter().filter(is_alone).map(Row::print).collect();
    for other in others.iter().rev() {
        if twins.contains(&Print { nanos: other.nanos.saturating_add(1), line: other.line }) {
            twins.insert(other.print());
        }
    }
    others.retain(|other| !lines.contains(&other.line) || twins.contains(&other.print()));
    // Nor does one that was sent again as a row's twin, which puts it a nanosecond later.
    let keyless = rows.iter().enumerate().filter(|(_, row)| !row.has(Facts::KEYED));
    let mut owners: HashMap<i64, usize> = keyless.map(|(index, row)| (row.nanos, index)).collect();
    others.retain(|other| {
        let Some(&index) = owners.get(&other.nanos.saturating_sub(1)) else { return true };
        owners.insert(other.nanos, index);
        if leeway(&rows[index]) == Leeway::Instant {
            join(&mut rows[index], *other);
        }
        false
    });
    let had_some = !others.is_empty();
    for row in rows.iter_mut().filter(|row| had_some && !row.has(unlike) && leeway(row) == Leeway::Instant) {
        match others.pop() {
            Some(other) => join(row, other),
            None => row.facts |= Facts::AMBIGUOUS,
        }
    }
    others
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNLIKE: Facts = Facts::UNLIKE_IN_LOKI;

    /// What Loki's entries make of each of the rows, all of one millisecond.
    fn compared(rows: &[(i64, &str)], entries: &[(i64, &str)], leeway: Leeway) -> Vec<Facts> {
        let row = |(nanos, line): &(i64, &str)| Row::new(Print::at(*nanos, line.as_bytes()), 0, Facts::empty());
        let mut table = Table { rows: rows.iter().map(row).collect(), ..Table::default() };
        fold(&mut table.rows);
        let mut strangers =
            Vec::from_iter(entries.iter().map(row).filter(|it| !table.mark(it.print(), Facts::IN_LOKI)));
        table.pair(&mut strangers, UNLIKE, |row| if row.has(Facts::IN_LOKI) { Leeway::None } else { leeway });
        table.rows.iter().map(|row| row.facts).collect()
    }

    #[test]
    fn a_double_stands_for_no_other_record_whatever_its_last_digits() {
        let found = compared(&[(1, "a"), (2, "b")], &[(1, "a"), (1, "a"), (7, "a")], Leeway::Instant);
        assert_eq!(found, [Facts::IN_LOKI, Facts::empty()]);
        let twins = compared(&[(1, "a"), (2, "a")], &[(1, "a"), (1, "a")], Leeway::Instant);
        assert_eq!(twins, [Facts::IN_LOKI, Facts::empty()]);
    }

    #[test]
    fn a_record_that_was_sent_again_as_its_own_twin_stands_for_no_other() {
        let found = compared(&[(10, "a"), (50, "b")], &[(10, "a"), (11, "a2"), (12, "a3")], Leeway::Instant);
        assert_eq!(found, [Facts::IN_LOKI, Facts::empty()]);
        let alone = compared(&[(10, "a"), (50, "b")], &[(51, "b2")], Leeway::Instant);
        assert_eq!(alone, [Facts::empty(), UNLIKE]);
    }

    #[test]
    fn the_elder_twins_of_a_row_stand_for_those_that_another_file_spells() {
        let rows = [(12, "daily"), (50, "hourly"), (51, "hourly")];
        let found = compared(&rows, &[(10, "daily"), (11, "daily"), (12, "daily")], Leeway::Instant);
        assert_eq!(found, [Facts::IN_LOKI, UNLIKE, UNLIKE]);
    }

    #[test]
    fn an_elder_twin_whose_other_form_is_there_stands_for_no_lost_row() {
        let rows = [(12, "daily"), (50, "hourly"), (70, "lost")];
        let found = compared(&rows, &[(11, "daily"), (12, "daily"), (50, "hourly")], Leeway::Instant);
        assert_eq!(found, [Facts::IN_LOKI, Facts::IN_LOKI, Facts::empty()]);
    }

    #[test]
    fn another_line_stands_for_a_keyed_record_only_at_its_own_nanosecond() {
        assert_eq!(compared(&[(1, "a"), (2, "b")], &[(1, "x"), (9, "y")], Leeway::Line), [UNLIKE, Facts::empty()]);
    }

    #[test]
    fn too_few_entries_of_an_instant_leave_open_which_record_is_missing() {
        let found = compared(&[(1, "a"), (2, "b")], &[(8, "x"), (8, "x")], Leeway::Instant);
        assert_eq!(found, [UNLIKE, Facts::AMBIGUOUS]);
    }
}
