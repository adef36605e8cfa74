//! Questions and assertions about a run's reply.

use tidemark_core::engine::{FeedReport, Outcome, Reply};

pub trait Outcomes {
    fn keys(&self) -> Vec<&str>;
    fn feed(&self, key: &str) -> &FeedReport;
    /// Over all feeds.
    fn delivered(&self) -> u64;
    /// Over all feeds.
    fn quarantined(&self) -> u64;
    /// Asserts that there are feeds, and that each had this outcome.
    fn assert_all(&self, outcome: Outcome) -> &Self;
    fn assert_caught_up(&self) -> &Self;
    /// Asserts that every feed failed, with `words` in its error.
    fn assert_failed(&self, words: &str) -> &Self;
}

impl Outcomes for Reply {
    fn keys(&self) -> Vec<&str> {
        self.feeds.iter().map(|feed| feed.key.as_str()).collect()
    }

    #[track_caller]
    fn feed(&self, key: &str) -> &FeedReport {
        let Some(feed) = self.feeds.iter().find(|feed| feed.key == key) else { panic!("no feed {key} in {self:#?}") };
        feed
    }

    fn delivered(&self) -> u64 {
        self.feeds.iter().map(|feed| feed.delivered).sum()
    }

    fn quarantined(&self) -> u64 {
        self.feeds.iter().map(|feed| feed.quarantined).sum()
    }

    #[track_caller]
    fn assert_all(&self, outcome: Outcome) -> &Self {
        let holds = !self.feeds.is_empty() && self.feeds.iter().all(|feed| feed.outcome == outcome);
        assert!(holds, "every feed should be {outcome:?}: {self:#?}");
        self
    }

    #[track_caller]
    fn assert_caught_up(&self) -> &Self {
        self.assert_all(Outcome::CaughtUp)
    }

    #[track_caller]
    fn assert_failed(&self, words: &str) -> &Self {
        let says_so = |feed: &FeedReport| feed.error.as_ref().is_some_and(|error| error.contains(words));
        assert!(self.feeds.iter().all(says_so), "every feed should fail with `{words}`: {self:#?}");
        self.assert_all(Outcome::Failed)
    }
}
