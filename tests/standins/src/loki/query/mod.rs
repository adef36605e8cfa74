//! The `query_range` endpoint, for log queries.

mod cache;
mod logql;
mod params;
mod render;
mod scan;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;

use self::cache::Gaps;
use self::logql::LogQuery;
use self::params::Params;
use self::scan::Scan;
use super::chunks::Nanos;
use super::store::{Store, timestamp};
use super::{Keep, Reading, Refusal, Settings};
use crate::{Reply, Request, RequestExt};

const HOUR: Nanos = 3_600_000_000_000;
const NO_SCOPE: &str = r#"{"status":"error","error":"authentication error: invalid scope requested"}"#;

/// Queries are split at UTC hours.
fn hour_of(at: Nanos) -> Nanos {
    at - at.rem_euclid(HOUR)
}

/// One query, as far as Loki got with it. If a parameter could not be parsed, the bounds and the limit are zero.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// The tenant, or nothing if authentication failed.
    pub tenant: String,
    /// The LogQL, as sent.
    pub text: String,
    /// The inclusive bound, as Loki understood it and before any trimming.
    pub start: Timestamp,
    /// The exclusive bound.
    pub end: Timestamp,
    /// The most entries that it asked for. A negative number shows as zero.
    pub limit: usize,
    /// The status that Loki gave, before any hook altered the reply.
    pub status: u16,
    /// How many entries the reply held.
    pub entries: usize,
}

#[derive(Default)]
pub(super) struct Querier {
    pub log: Vec<Query>,
    /// By tenant and query text.
    cache: BTreeMap<(String, String), Gaps>,
}

impl Querier {
    pub(super) fn answer(&mut self, request: &Request, store: &Store, settings: &Settings, now: Timestamp) -> Reply {
        let mut record = Query { text: params::value(request, "query").unwrap_or_default(), ..Query::default() };
        let json = |status, body: String| Reply::new(status, "application/json", body);
        let reply = match self.run(request, store, settings, now.as_nanosecond(), &mut record) {
            Ok(body) => json(200, body),
            Err(Refusal { status, message }) if message == NO_SCOPE => json(status, message),
            Err(Refusal { status, message }) => Reply::text(status, message + "\n"),
        };
        self.log.push(Query { status: reply.status.as_u16(), ..record });
        reply
    }

    fn run(
        &mut self,
        request: &Request,
        store: &Store,
        settings: &Settings,
        now: Nanos,
        record: &mut Query,
    ) -> Result<String, Refusal> {
        // Read first, so that the log shows what a refused caller wanted.
        let params = Params::read(request, now);
        if let Ok(Params { range, limit, .. }) = &params {
            (record.start, record.end) = (timestamp(range.start), timestamp(range.end));
            record.limit = usize::try_from(*limit).unwrap_or(0);
        }
        record.tenant = authorise(request, settings)?;
        let params = params?.limited(settings, now)?;
        let query = LogQuery::parse(&record.text)?;
        if settings.keep != Keep::Entries {
            return Err(Refusal::new(500, "this Loki keeps no entries"));
        }

        let streams: Vec<_> =
            store.streams().filter(|stream| *stream.tenant == record.tenant && query.selects(&stream.labels)).collect();
        if let Some(budget) = settings.max_query_bytes_read {
            let bytes: usize = streams.iter().map(|stream| stream.chunks.bytes_touching(&params.range)).sum();
            if bytes > budget {
                let message = format!("the query would read too many bytes (query: {bytes} B, limit: {budget} B)");
                return Err(Refusal::new(400, message));
            }
        }

        // `Cache-Control: no-cache` is not looked at: through 3.7.6, splitting a query discards it.
        let gaps = (settings.cache_results && !query.is_bare())
            .then(|| self.cache.entry((record.tenant.clone(), record.text.clone())).or_default());
        let seed = self.log.len() as u64;
        let hits = Scan { query: &query, params: &params, gaps: gaps.as_deref(), settings, now, seed }.run(&streams);
        if let Some(gaps) = gaps {
            // The splits beyond a cut were never searched.
            let Range { start, end } = params.range;
            let searched = match hits.get(record.limit - 1) {
                Some(last) if params.forward => start..last.at + 1,
                Some(last) => last.at..end,
                None => start..end,
            };
            gaps.learn(searched, &hits, now);
        }

        let flags = request.header("x-loki-response-encoding-flags").unwrap_or("");
        let body = render::render(&hits, flags.split(',').any(|flag| flag == "categorize-labels"), seed)?;
        let (size, most) = (body.len(), settings.max_reply_bytes);
        if size > most {
            return Err(Refusal::new(413, format!("response larger than the max message size ({size} vs {most})")));
        }
        record.entries = hits.len();
        Ok(body)
    }
}

/// Checks the right to read, and gives the tenant.
fn authorise(request: &Request, settings: &Settings) -> Result<String, Refusal> {
    match &settings.reading {
        Reading::Allowed => settings.authenticate(&settings.auth, request),
        Reading::As(auth) => settings.authenticate(auth, request),
        Reading::NoScope => settings.authenticate(&settings.auth, request).and(Err(Refusal::new(401, NO_SCOPE))),
        Reading::NotServed => Err(Refusal::new(404, "404 page not found")),
    }
}
