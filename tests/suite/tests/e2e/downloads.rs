//! Downloads that are cut, silent, or not what was listed.

use tidemark_standins::salesforce::{is_download, maintenance_page};
use tidemark_standins::{Ending, Fault, Framing, Reply};
use tidemark_tests::world::{Outcomes, World, mins};

use crate::elf::{Files, ID, LOGIN, is_download_of, logins};

const FRAMINGS: [Framing; 3] = [Framing::ContentLength, Framing::Chunked, Framing::CloseDelimited];

/// Would skip at the first failure that counts, so a cut that is blamed on the file loses rows.
fn impatient_world(gzip: bool, framing: Framing) -> World {
    let world = World::new(&logins("skip_after_failures: 1, skip_after: 0"));
    world.salesforce.configure(|settings| (settings.gzip, settings.download_framing) = (gzip, framing));
    world
}

/// At the start, in the header, between two rows, between two cells, inside a cell, and one byte short.
fn cuts(file: &[u8]) -> [usize; 6] {
    let after = |mark: &[u8]| {
        let middle = file.len() / 2;
        middle + file[middle..].windows(mark.len()).position(|bytes| bytes == mark).map_or(0, |at| at + mark.len())
    };
    [0, 20, after(b"\n"), after(b"\","), after(b",\"") + 1, file.len() - 2]
}

#[test]
fn a_cut_download_is_never_taken_for_a_whole_file() {
    for (framing, gzip) in FRAMINGS.into_iter().flat_map(|framing| [(framing, false), (framing, true)]) {
        for place in 0..6 {
            let world = impatient_world(gzip, framing);
            let file = world.add_hourly("Login", 3, 60);
            let body = if gzip { file.rows.body().gzipped() } else { file.rows.body() }.to_bytes();
            let length = cuts(&body)[place];
            println!("{framing:?}, gzip {gzip}, cut after {length} of {} bytes", body.len());
            let cut = world.salesforce.traffic().fault_every(is_download, Fault::cut_after(length as u64));

            for _ in 0..2 {
                world.run().assert_failed(&file.id);
            }
            cut.remove();
            world.run().assert_caught_up();

            world.assert_delivered_once(&[&file]);
            assert!(world.loki.entries().iter().all(|entry| entry.json()["TIMESTAMP_DERIVED"].is_string()));
        }
    }
}

#[test]
fn a_cut_that_a_proxy_has_framed_anew_is_not_taken_for_a_whole_file() {
    for place in 0..6 {
        let world = impatient_world(false, Framing::ContentLength);
        let file = world.add_hourly("Login", 3, 60);
        let body = file.rows.body().to_bytes();
        let short = Reply::new(200, "text/csv", body.slice(..cuts(&body)[place]));
        println!("{} of {} bytes", short.body.length(), body.len());
        world.salesforce.traffic().fault_next(1, is_download, Fault::answer(short));

        world.run();
        world.run().assert_caught_up();

        world.assert_delivered_once(&[&file]);
    }
}

#[test]
fn a_whole_file_is_read_in_every_framing_and_in_pieces_of_any_size() {
    for (framing, gzip) in FRAMINGS.into_iter().flat_map(|framing| [(framing, false), (framing, true)]) {
        let world = impatient_world(gzip, framing);
        let file = world.add_hourly("Login", 3, 5);
        world.salesforce.traffic().fault_every(is_download, Fault::alter(|reply| reply.max_chunk = 1));

        world.run().assert_caught_up();

        world.assert_delivered_once(&[&file]);
        let requests = world.salesforce.traffic().requests();
        assert_eq!(requests.last().unwrap().headers["accept-encoding"], "gzip");
    }
}

#[test]
fn a_wrong_log_file_length_costs_no_row() {
    let provably_whole = [(false, Framing::ContentLength), (false, Framing::Chunked), (true, Framing::CloseDelimited)];
    for (gzip, framing) in provably_whole {
        for length in [0.0, 900.0, 1e9] {
            let world = impatient_world(gzip, framing);
            let file = world.add_hourly_with("Login", 3, 60, |file| file.created(world.hour(1)).length(length));

            world.run().assert_caught_up();

            world.assert_delivered_once(&[&file]);
            // Without gzip's checksum, a body that falls short may have been cut by a proxy.
            assert_eq!(world.checkpoints.get(LOGIN)["gap"].is_object(), !gzip && length == 1e9);
        }
    }
}

#[test]
fn a_file_with_no_rows_or_no_last_line_break_is_whole() {
    for gzip in [false, true] {
        let world = impatient_world(gzip, Framing::Chunked);
        world.add_text(5, "");
        world.add_text(4, "\"TIMESTAMP\",\"REQUEST_ID\"\n");
        world.add_text(3, "\"TIMESTAMP\",\"REQUEST_ID\"\n\"\",\"first\"\n\"\",\"last\"");

        world.run().assert_caught_up();

        world.assert_shown(ID, ["first", "last"]);
        assert_eq!(world.checkpoints.get(LOGIN)["pages_skipped"], 0);
    }
}

#[test]
fn a_file_that_fails_holds_up_no_later_one_and_arrives_when_it_can() {
    let faults = [
        Fault::status(500, "oops"),
        Fault::status(404, "a proxy's answer"),
        Fault::answer(maintenance_page(200)),
        Fault::status(200, "upstream is starting\n"),
        Fault::lose_request(),
        Fault::cut_after(100),
    ];
    for fault in faults {
        let world = World::new(&logins(""));
        let (failing, next) = (world.add_hourly("Login", 5, 10), world.add_hourly("Login", 4, 10));
        let hook = world.salesforce.traffic().fault_every(is_download_of(&failing.id), fault);

        world.run().assert_failed(&failing.id);
        let later = world.add_fresh("Login", 1, 10);
        // Long enough for the listing to leave the failing file behind.
        world.advance(mins(200));
        world.run().assert_failed(&failing.id);
        world.assert_shows(&[&next, &later]);
        hook.remove();
        world.run().assert_caught_up();

        world.assert_delivered_once(&[&failing, &next, &later]);
    }
}

#[test]
fn a_silent_download_is_given_up_in_time_for_the_files_behind_it() {
    let world = World::new(&logins(""));
    let (silent, next) = (world.add_hourly("Login", 5, 10), world.add_hourly("Login", 4, 10));
    let clock = world.clock().clone();
    let silence = Fault::alter(move |reply| {
        reply.ending = Ending::Silent;
        clock.advance(mins(5));
    });
    world.salesforce.traffic().fault_next(1, is_download, silence);

    world.run().assert_failed("no answer");
    world.assert_shows(&[&next]);
    world.run().assert_caught_up();

    world.assert_delivered_once(&[&silent, &next]);
}

#[test]
fn an_outage_of_all_downloads_keeps_the_checkpoint_small_and_loses_no_file() {
    let world = World::new(&logins("lookback: 5d"));
    let files: Vec<_> = (2..102).map(|hours_ago| world.add_hourly("Login", hours_ago, 1)).collect();
    let outage = world.salesforce.traffic().fault_every(is_download, Fault::status(500, "oops"));
    for _ in 0..3 {
        world.run().assert_failed("500");
        world.advance(mins(15));
    }
    let size = world.checkpoints.get(LOGIN).to_string().len();
    assert!(size < 16_000, "{size} bytes");
    outage.remove();

    world.run();
    world.run().assert_caught_up();

    world.assert_delivered_once(&files.iter().collect::<Vec<_>>());
}

#[test]
fn an_empty_or_cut_download_is_not_believed_for_want_of_a_listed_length() {
    let world = impatient_world(false, Framing::CloseDelimited);
    let file = world.add_hourly("Login", 3, 60);
    world.salesforce.blank("EventLogFile", &file.id, "LogFileLength");
    world.salesforce.traffic().fault_next(1, is_download, Fault::status(200, ""));
    world.run().assert_failed("cut");
    let between_rows = cuts(&file.rows.body().to_bytes())[2];
    world.salesforce.traffic().fault_next(1, is_download, Fault::cut_after(between_rows as u64));

    world.run().assert_caught_up();

    world.assert_delivered_once(&[&file]);
}

#[test]
fn a_file_is_read_in_its_declared_charset() {
    let world = World::new(&logins(""));
    let content = b"\"TIMESTAMP\",\"REQUEST_ID\"\n\"\",\"\xb3\xf3d\xbc\"\n";
    world.add_text(3, "x".repeat(content.len()));
    let reply = Reply::new(200, "text/csv; charset=ISO-8859-2", content.to_vec());
    world.salesforce.traffic().fault_every(is_download, Fault::answer(reply));

    world.run().assert_caught_up();

    world.assert_shown(ID, ["łódź"]);
}
