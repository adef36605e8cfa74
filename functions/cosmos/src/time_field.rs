//! Tells a `timestamp_field` that some documents lack from one that none has.

use tidemark_core::model::Fault;
use tidemark_core::net::decoded;

use crate::client::{Client, etag};
use crate::cursor::Etag;
use crate::documents::Documents;
use crate::read::Read;

/// A mistyped name costs this many reads in each poll, in each direction.
const MOST_PAGES: u32 = 25;
const MOST_NAMED: usize = 8;

/// One poll's search. It delivers nothing, and moves no etag.
#[derive(Default)]
pub(crate) struct Search {
    pages_ahead: u32,
    pages_from_the_beginning: u32,
    /// The fields in which a document did have a time.
    candidates: Vec<String>,
}

impl Search {
    /// Whether a document of the slice has the field: one beyond `page`, which `read` gave, or one of its first.
    pub(crate) async fn finds(
        &mut self,
        client: &Client,
        field: &str,
        page: &Documents<'_>,
        read: &Read,
        beyond: &Etag,
    ) -> bool {
        self.candidates = page.time_fields();
        let has_a_past = read.etag.is_some() || read.has_start_time();
        let beginning = read.clone().without_etag().without_start_time();
        look(client, field, read.clone().after(beyond.clone()), &mut self.pages_ahead).await
            || has_a_past && look(client, field, beginning, &mut self.pages_from_the_beginning).await
    }

    pub(crate) fn failure(&self, field: &str) -> Fault {
        let names = self.candidates.iter().take(MOST_NAMED).map(|name| format!("`{name}`"));
        let names = names.collect::<Vec<_>>().join(", ");
        let remedy = if names.is_empty() { "correct it".to_owned() } else { format!("use one of {names}") };
        Fault::Failed(format!("no document has had a time in `{field}`, the `timestamp_field`; {remedy}, or remove it"))
    }
}

async fn look(client: &Client, field: &str, mut read: Read, pages: &mut u32) -> bool {
    while *pages < MOST_PAGES {
        *pages += 1;
        let Some(reply) = read.send(client).await.ok().filter(|reply| reply.status() == 200) else { break };
        let body = decoded(reply.body()).unwrap_or_default();
        if Documents::parse(&body, reply.headers()).is_ok_and(|page| page.have_time_in(field) == Some(true)) {
            return true;
        }
        let Some(next) = etag(&reply) else { break };
        read = read.after(next);
    }
    false
}
