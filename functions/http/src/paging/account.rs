//! What a preview is told of the way on.

use tidemark_core::net::Aspect;

use super::{Evidence, Turn};
use crate::api::Api;

impl<Request> Turn<Request> {
    /// `way` says how the next page is asked for.
    pub(crate) fn account_for(self, api: &Api, way: impl FnOnce() -> String) -> Self {
        api.http.explain(Aspect::NextPage, || match &self {
            Self::Next(_) => way(),
            Self::End(evidence) => format!("none: {}", evidence.in_words()),
            Self::Fail(cause) => format!("unknown: {cause}"),
        });
        self
    }
}

impl Evidence {
    fn in_words(self) -> &'static str {
        match self {
            Self::SaidNoMore => "the reply says that there is no more",
            Self::NoPointer => "the reply has no link or token, nor a sign of one",
            Self::SamePointer => "the page has room to spare, and points to itself",
            Self::EmptyPage => "the page is empty",
            Self::ShortPage => "the page is short, after a full one",
            Self::NothingBeyond => "there is nothing beyond the page before",
            Self::PastTheRange => "the items have left the range that is wanted",
            Self::NothingNew => "there is nothing new from the newest mark",
            Self::RisesTo(_) => "the items are in order, so the next query goes on from the last mark",
            Self::NothingLater => "the page may be cut, but nothing later is known to exist",
        }
    }
}
