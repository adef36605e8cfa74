use jiff::{SignedDuration, Timestamp};
use tidemark_core::model::audit::{Cell, Counts, Found, Note, Verdict};
use tidemark_core::operate::{AcceptedBreak, Audit, Blemish, Evidence, FeedAudit, Happening, Verification};

use super::chart::{Grid, Mark};
use super::feed::Feed;
use super::page;

const ALL_IS_WELL: &str = "Complete: no record is missing";

fn hour(hours: i64) -> Timestamp {
    "2026-07-01T00:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_hours(hours)
}

fn cell(from: i64, to: i64, missing: u64, repaired: u64) -> Cell {
    let counts = Counts { at_source: Some(10), in_loki: Some(10 - missing), missing, repaired, ..Counts::default() };
    Cell { from: hour(from), to: hour(to), found: Found { counts, ..Found::default() } }
}

/// Of one feed, whose verdict takes no notice of gaps.
fn evidence(hours: i64, cells: Vec<Cell>) -> Evidence {
    let mut all = Found::default();
    cells.iter().for_each(|cell| all.add(&cell.found));
    let feed = FeedAudit {
        key: "crm".to_owned(),
        from: hour(0),
        to: hour(hours),
        verdict: all.verdict(),
        counts: all.counts,
        reason: Some("a record's content".to_owned()),
        late: None,
        cells,
        details: Default::default(),
    };
    Evidence {
        made: hour(hours),
        span: hour(0)..hour(hours),
        has_loki: true,
        audit: Audit { complete: feed.verdict == Verdict::Complete, feeds: vec![feed] },
        repairs: Vec::new(),
        others: Vec::new(),
        hours_recalled: 0,
        archive: None,
        happenings: Vec::new(),
    }
}

fn marks(evidence: &Evidence) -> Vec<Mark> {
    Grid::over(&evidence.span).marks(&Feed::all(evidence)[0])
}

#[test]
fn names_from_outside_stay_text() {
    let name = || "\"><script>\u{202e}\u{1b}".to_owned();
    let mut evidence = evidence(2, vec![cell(0, 1, 2, 1)]);
    evidence.audit.feeds[0].key = name();
    let (at, old, new, reason) = (hour(0), Some(name()), Some(name()), Some(name()));
    evidence.happenings = vec![Happening { at, key: name(), what: name(), who: name(), old, new, reason, id: name() }];
    let faults = vec![Blemish { name: name(), problem: name() }];
    let breaks = vec![AcceptedBreak { name: name(), at, who: name(), reason: Some(name()), detail: name() }];
    for archive in [Err(name()), Ok(Verification { faults, breaks, ..Verification::default() })] {
        evidence.archive = Some(archive);
        let page = page(&evidence);
        assert!(page.contains(r"&quot;&gt;&lt;script&gt;\u202e\u001b"));
        assert!(!page.contains("<script") && !page.contains(['\u{202e}', '\u{1b}']));
    }
}

#[test]
fn the_page_loads_nothing_and_quotes_no_record() {
    let page = page(&evidence(1, vec![cell(0, 1, 1, 0)]));
    assert!(page.contains("default-src 'none'"));
    for unwanted in ["://", "url(", "@import", "src=", "href=", "a record's content"] {
        assert!(!page.contains(unwanted), "{unwanted}");
    }
}

#[test]
fn a_box_shows_its_gravest_cell_and_a_repair_hides_none() {
    let cells = vec![cell(0, 25, 0, 0), cell(25, 26, 2, 0), cell(26, 27, 2, 2), cell(27, 48, 0, 0), cell(48, 49, 2, 2)];
    let mut evidence = evidence(120, [cells, vec![cell(49, 120, 0, 0)]].concat());
    evidence.repairs = vec![vec![(hour(26), 2), (hour(48), 2), (hour(95), 1)]];
    assert_eq!(marks(&evidence), [Mark::Complete, Mark::Missing, Mark::Sent, Mark::Repaired, Mark::Complete]);
}

#[test]
fn a_gap_is_not_complete() {
    let evidence = evidence(96, vec![cell(0, 30, 0, 0), cell(31, 72, 0, 0)]);
    assert_eq!(marks(&evidence), [Mark::Complete, Mark::Unchecked, Mark::Complete, Mark::Unchecked]);
    let page = page(&evidence);
    assert!(!page.contains(ALL_IS_WELL) && page.contains("1 day 1 hour"));
}

#[test]
fn time_outside_a_feeds_span_is_not_complete() {
    let mut evidence = evidence(30, vec![cell(0, 30, 0, 0)]);
    evidence.span.end = hour(96);
    assert_eq!(marks(&evidence), [Mark::Complete, Mark::Outside, Mark::Outside, Mark::Outside]);
    assert!(!page(&evidence).contains(ALL_IS_WELL));
}

#[test]
fn all_is_well_only_if_all_is() {
    let changes: [fn(&mut Evidence); 4] = [
        |evidence| evidence.audit.complete = false,
        |evidence| evidence.audit.feeds.clear(),
        |evidence| evidence.archive = Some(Err("denied".to_owned())),
        |evidence| evidence.archive = Some(Ok(Verification { ok: false, ..Verification::default() })),
    ];
    for change in changes {
        let mut evidence = evidence(1, vec![cell(0, 1, 0, 0)]);
        assert!(page(&evidence).contains(ALL_IS_WELL));
        change(&mut evidence);
        let page = page(&evidence);
        assert!(!page.contains(ALL_IS_WELL) && !page.contains("verdict is-complete"));
    }
}

#[test]
fn every_note_is_shown_with_its_code() {
    let mut noted = cell(0, 1, 1, 0);
    noted.found.notes = Note::ALL.iter().map(|note| (*note, 0)).collect();
    let page = page(&evidence(1, vec![noted]));
    assert_eq!(page.matches("data-label=\"Records\"").count(), Note::ALL.len());
    assert!(page.contains("<code>loki.retention</code>") && !page.contains('`'));
}

#[test]
fn any_span_has_few_columns() {
    let mut evidence = evidence(1, vec![cell(0, 1, 0, 0)]);
    for (hours, columns) in [(-1, 0), (0, 0), (6, 6), (72, 72), (73, 4), (120 * 24, 120), (365 * 24, 92)] {
        evidence.span.end = hour(hours);
        assert_eq!(marks(&evidence).len(), columns, "{hours} hours");
        page(&evidence);
    }
    evidence.span = Timestamp::MIN..Timestamp::MAX;
    assert!(marks(&evidence).len() <= 120 && page(&evidence).len() < 100_000);
}
