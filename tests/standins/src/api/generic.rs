//! The API that [`super::Settings`] shape.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::items::{Item, Page, Place, Query, SortKey};
use super::listing::{Call, json_reply};
use super::settings::bound;
use super::{Paging, PastTheEnd, Position, Refusal, Settings, Shape, TimeFormat};
use crate::Reply;

/// What a page's token remembers.
#[derive(Default, Serialize, Deserialize)]
struct Note {
    since: Option<String>,
    until: Option<String>,
    /// Set until the first page with items: how many empty ones have gone.
    padding: Option<usize>,
}

pub(super) fn list(call: &Call) -> Result<Reply, Refusal> {
    let (settings, quirks) = (call.settings, &call.settings.quirks);
    if quirks.is_not_ready {
        return Ok(Reply::json(200, &json!({"error": "not ready", "data": {"items": []}, "meta": {"total": 0}})));
    }
    let (after, note) = resume(call)?;
    let query = query(call, after, &note)?;
    let mut page = page(call, &query)?;
    if page.has_more && quirks.overlap > 0 {
        page.last = call.select(&Query { limit: query.limit - quirks.overlap, ..query }).last;
    }
    let mut meta = json!({});
    if quirks.counts {
        meta["total"] = call.select(&Query { after: None, ..query }).matching.into();
    }
    let token_for = |place, padding| {
        call.token(place, &json!(Note { padding, since: note.since.clone(), until: note.until.clone() }).to_string())
    };
    let mut token = page.next().map(|place| token_for(place, None));
    let has_tokens = matches!(settings.paging, Paging::LinkHeader | Paging::NextUrl | Paging::Token);
    if let Some(gone) = note.padding.filter(|gone| has_tokens && *gone < quirks.empty_pages) {
        (token, page.has_more) = (Some(token_for(Place::default(), Some(gone + 1))), true);
        page.items.clear();
    }

    let url = token.as_ref().map(|token| call.link("page_token", token, &[]));
    let or_the_end = |next: &Option<String>| next.clone().map_or_else(|| quirks.end_of_list.clone(), Value::from);
    match settings.paging {
        Paging::NextUrl => meta["next_url"] = or_the_end(&url),
        Paging::Token => meta["next_token"] = or_the_end(&token),
        _ => {}
    }
    if settings.position == Position::Opaque {
        meta["cursor"] = json!(call.token(page.last.or(query.after).unwrap_or_default(), ""));
    }
    if !quirks.is_silent_on_more {
        meta["has_more"] = page.has_more.into();
    }
    let write = |item: &Item| write(item, settings);
    let mut reply = match settings.shape {
        Shape::Envelope if page.items.is_empty() && quirks.omits_empty_items => {
            json_reply(format!(r#"{{"data":{{}},"meta":{meta}}}"#))
        }
        Shape::Envelope => json_reply(format!(r#"{{"data":{{"items":{}}},"meta":{meta}}}"#, page.array(write))),
        Shape::Array => json_reply(page.array(write)),
        Shape::Ndjson => {
            let lines: String = page.texts(write).into_iter().map(|line| line + "\n").collect();
            Reply::new(200, "application/x-ndjson", lines)
        }
    };
    if quirks.speaks_latin_1 {
        let bytes: Vec<u8> = reply.body_text().chars().map(|letter| u8::try_from(letter).unwrap_or(b'?')).collect();
        reply = Reply::new(200, "application/json; charset=ISO-8859-1", bytes);
    }
    Ok(match url.filter(|_| settings.paging == Paging::LinkHeader) {
        Some(url) => reply.with_header("link", &format!(r#"<{}>; rel="first", <{url}>; rel="next""#, settings.path())),
        None => reply,
    })
}

/// The item after which the page starts, and the window.
fn resume(call: &Call) -> Result<(Option<Place>, Note), Refusal> {
    let asked = Note { since: call.text("since"), until: call.text("until"), padding: Some(0) };
    let Some((place, note)) = call.read_token("page_token")? else { return Ok((None, asked)) };
    let note: Note = serde_json::from_str(&note).unwrap_or_default();
    if call.settings.quirks.takes_token_alone && call.settings.paging == Paging::Token {
        call.allow_only(&["page_token"])?;
    } else if (&note.since, &note.until) != (&asked.since, &asked.until) {
        return Err(Refusal::bad_request("the token is for another query"));
    }
    Ok((note.padding.is_none().then_some(place), note))
}

fn page<'a>(call: &Call<'a>, query: &Query) -> Result<Page<'a>, Refusal> {
    let page = call.select(query);
    match call.settings.quirks.past_the_end {
        _ if !page.items.is_empty() || query.skip == 0 => Ok(page),
        PastTheEnd::Empty => Ok(page),
        PastTheEnd::NotFound => Err(Refusal(404, "invalid page".into())),
        PastTheEnd::LastPage => {
            Ok(call.select(&Query { skip: page.matching.saturating_sub(1) / query.limit * query.limit, ..*query }))
        }
    }
}

fn query(call: &Call, after: Option<Place>, window: &Note) -> Result<Query, Refusal> {
    let settings = call.settings;
    let paging_param = match settings.paging {
        Paging::None => None,
        Paging::LinkHeader | Paging::NextUrl | Paging::Token => Some("page_token"),
        Paging::Offset => Some("offset"),
        Paging::Page(_) => Some("page"),
    };
    let known = [Some("since"), Some("limit"), settings.until.and(Some("until")), paging_param];
    call.allow_only(&known.into_iter().flatten().collect::<Vec<_>>())?;

    let limit = call.limit("limit", usize::MAX, usize::MAX)?;
    let key = match settings.position {
        Position::Integer => SortKey::Id,
        Position::Time => SortKey::Time(settings.time_format),
        Position::Opaque => {
            return Ok(Query { after: call.read_place("since")?, ..Query::all(SortKey::Arrival, limit) });
        }
    };
    let position = |text: &Option<String>| {
        let read = |text: &String| match key {
            SortKey::Time(TimeFormat::EpochSeconds) if settings.quirks.takes_any_count => {
                text.parse().ok().map(|seconds: i64| i128::from(seconds) * 1_000_000_000)
            }
            SortKey::Time(format) => format.read(text),
            _ => text.parse().ok(),
        };
        text.as_ref()
            .map(|text| read(text).ok_or_else(|| Refusal::bad_request("invalid `since` or `until`")))
            .transpose()
    };
    let skip = match settings.paging {
        Paging::Page(first) => {
            call.read("page", |text| text.parse::<usize>().ok()?.checked_sub(first)?.checked_mul(limit))?
        }
        _ => call.read("offset", |text| text.parse().ok())?,
    };
    let (since, until) = (position(&window.since)?, position(&window.until)?);
    let span = until.unwrap_or(call.now.as_nanosecond()) - since.unwrap_or(0);
    if settings.quirks.max_span.is_some_and(|longest| span > longest.as_nanos()) {
        return Err(Refusal::bad_request("the window is too long"));
    }
    let (from, to) = (bound(settings.since, since), bound(settings.until, until));
    Ok(Query { key, from, to, order: settings.order, after, skip: skip.unwrap_or(0), limit })
}

fn write(item: &Item, settings: &Settings) -> String {
    let (id, time) = (item.id, settings.write_time(item.time));
    let (quote, user) = (if settings.ids_as_text { "\"" } else { "" }, id.rem_euclid(997));
    format!(
        r#"{{"id":{quote}{id}{quote},"created_at":{time},"action":"document.view","actor":{{"email":"user{user}@example.com","ip":"192.0.2.{}"}},"target":"/documents/{id}"}}"#,
        user % 256
    )
}
