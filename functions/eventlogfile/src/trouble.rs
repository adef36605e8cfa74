//! What can keep one file from being read.

use std::fmt;

use tidemark_core::decode::csv::CsvError;
use tidemark_core::decode::unpack::UnpackError;
use tidemark_core::model::Fault;
use tidemark_core::source::Blame;
use tidemark_salesforce::ApiError;

pub(crate) enum Failure {
    /// Ends the poll.
    Poll(Fault),
    /// Ends only this file.
    File(Trouble),
}

pub(crate) enum Trouble {
    Refused(ApiError),
    Stream(UnpackError),
    Csv(CsvError),
    NotCsv,
    Unsteady,
    /// It ended cleanly as far as HTTP can tell, but not where the file does.
    Short {
        length: u64,
        is_framed: bool,
    },
    /// Its rows cannot be told from those that its day's files of the other kind have delivered.
    Unlike,
    /// With the Id of a file that this one must be compared with.
    Sibling(String, Box<Trouble>),
    /// With the Id of an Hourly file that must be read or skipped first.
    Awaits(String),
}

impl Trouble {
    pub(crate) fn is_gone(&self) -> bool {
        matches!(self, Self::Refused(error) if error.is_gone())
    }

    pub(crate) fn blame(&self, neighbours_served: bool) -> Blame {
        match self {
            Self::Refused(error) => error.blame(neighbours_served),
            Self::Stream(UnpackError::Damaged(_)) | Self::Csv(_) | Self::Unlike => Blame::Item,
            Self::Sibling(_, trouble) => trouble.blame(neighbours_served),
            Self::Stream(UnpackError::Truncated)
            | Self::NotCsv
            | Self::Unsteady
            | Self::Short { is_framed: true, .. } => Blame::Server { neighbours_served },
            Self::Stream(_) | Self::Short { .. } | Self::Awaits(_) => Blame::Circumstances,
        }
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(error) => Fault::from(error.clone()).fmt(formatter),
            Self::Stream(error) => error.fmt(formatter),
            Self::Csv(error) => error.fmt(formatter),
            Self::NotCsv => {
                formatter.write_str("Salesforce sent something that is not an EventLogFile, such as an HTML page")
            }
            Self::Unsteady => formatter.write_str("each download of it differs from the last"),
            Self::Short { length, .. } => write!(formatter, "the download was cut after {length} bytes"),
            Self::Unlike => formatter.write_str(
                "of this day, the Daily file matches almost none of the Hourly rows, so this file is held back, or \
                 they would be sent twice; set `interval: Hourly` to do without Daily files, or `drop_field` the \
                 columns that the two spell differently",
            ),
            Self::Awaits(id) => write!(formatter, "it waits until the Hourly file {id} is read or skipped"),
            Self::Sibling(id, trouble) => write!(formatter, "it cannot be compared with file {id}: {trouble}"),
        }
    }
}

impl From<Trouble> for Failure {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::Refused(ApiError::OrgUnusable(fault)) => Self::Poll(fault),
            trouble => Self::File(trouble),
        }
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Poll(fault)
    }
}
