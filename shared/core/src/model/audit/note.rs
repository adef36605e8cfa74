//! What an audit says beside its counts. The words are fixed, so a stored result or a report quotes no record.

use serde::{Deserialize, Serialize};

use super::Verdict;

macro_rules! notes {
    ($($verdict:ident { $($name:ident: $text:literal,)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Note {
            $($($name,)*)*
        }

        impl Note {
            pub const ALL: &[Self] = &[$($(Self::$name,)*)*];

            /// What it makes of a span with nothing missing. Those of `Missing` only say why no repair was made.
            pub fn verdict(self) -> Verdict {
                match self {
                    $($(Self::$name)|* => Verdict::$verdict,)*
                }
            }

            pub fn text(self) -> &'static str {
                match self {
                    $($(Self::$name => $text,)*)*
                }
            }
        }
    };
}

notes! {
    Complete {
        HourlyAlone: "Hourly files alone decided, with no Daily file to compare",
        ArchiveStoodIn: "the source was not read again, so the archive stood in for it",
        OtlpNotRead: "an OTLP receiver cannot be read, so it was not compared",
        PassedOver: "from before the feed's start, or passed over by `state set`",
        TooOldForLoki: "too old for Loki when read, and so in the archive alone",
        Cut: "longer than Loki takes, and so there cut or in parts",
        OnlyInArchive: "no longer given by the source, and so taken from the archive",
    }
    Unchecked {
        SourceFailed: "the source could not be read to the end",
        LokiFailed: "Loki could not be read to the end",
        StorageFailed: "the archive or the quarantine could not be read",
        TooLarge: "one hour takes longer to compare than a run has; raise the timeout, or use `tidemark audit`",
        LokiRefuses: "Loki does not let these credentials read",
        ArchiveAlone: "the source is not read again, and there is no Loki to compare the archive with",
        CannotBeReadAgain: "the source is not read again, and there is no archive to stand in for it",
        ArchiveDamaged: "a part of the archive has been changed or removed; see `tidemark archive verify`",
        BeyondSource: "the source may no longer keep this time",
        SourceForgot: "the source gives nothing of a time of which records were delivered",
        SourceGap: "the source says that it lacks some of this time",
        BeyondLoki: "older than `loki.retention`, and so not looked for in Loki",
        BeyondArchive: "older than `archive.keep`",
        BeforeDestination: "from before a destination was added; `tidemark backfill` sends them there",
        Edited: "delivered with another content, as when the source has edited them since",
        Reshaped: "shipped under other settings or by another release, and so compared by their times alone",
        Reselected: "not found, but earlier settings may have left them out; `tidemark backfill` sends them",
        AmongDelivered: "from before the feed's start, but amid others that were delivered; `tidemark backfill` sends them",
        NoTime: "not found, but with no time of their own to look for them by",
        Unparsed: "not parsable, and not in the quarantine",
        NotAudited: "no audit has looked at this time",
    }
    Pending {
        NotPolled: "no poll has caught up since the end of this time",
        Undiscovered: "no poll has found this feed yet; if the next does not, `tidemark backfill` sends its records",
        Ahead: "still ahead of the cursor",
        Owed: "in the archive, and owed to Loki",
        NotVisible: "not shown by Loki yet, which may take `loki.visible_after` from the last push to their hour",
        Interrupted: "the audit stopped for its deadline or the source's limits",
    }
    Missing {
        RepairedBefore: "repaired once before, so only `tidemark audit --repair` sends them again",
        LokiIsEmpty: "Loki returns nothing at all for this time, so only `tidemark audit --repair` sends them",
        OlderShaping: "from before the present settings or release, so only `tidemark audit --repair` sends them",
        Dismissed: "of an hour whose flag was once cleared, so only `tidemark audit --repair` sends them",
        Ambiguous: "not to be told from others of their instant that have another content; use `tidemark backfill`",
        Unrepairable: "no longer to be had, or not taken by Loki; `tidemark state ack` clears the flag",
        RepairFailed: "the repair failed",
    }
}

impl Note {
    /// Whether another try may well do better.
    pub(crate) fn is_a_failure(self) -> bool {
        matches!(self, Self::SourceFailed | Self::LokiFailed | Self::StorageFailed)
    }

    pub fn about(self, records: u64) -> String {
        match records {
            0 => self.text().to_owned(),
            1 => format!("1 record: {}", self.text()),
            _ => format!("{records} records: {}", self.text()),
        }
    }
}
