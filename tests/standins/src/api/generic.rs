//! The API that [`super::Settings`] shape.

use serde_json::json;

use super::items::{Item, Query, SortKey};
use super::listing::{Call, json_reply};
use super::settings::bound;
use super::{Paging, Position, Refusal, Settings, Shape};
use crate::Reply;

pub(super) fn list(call: &Call) -> Result<Reply, Refusal> {
    let settings = call.settings;
    let window = format!("{:?}..{:?}", call.text("since"), call.text("until"));
    let query = query(call, &window)?;
    let page = call.select(&query);

    let mut meta = json!({"has_more": page.has_more});
    let token = page.next().map(|place| call.token(place, &window));
    let url = token.as_ref().map(|token| call.link("page_token", token, &[]));
    match settings.paging {
        Paging::NextUrl => meta["next_url"] = json!(url),
        Paging::Token => meta["next_token"] = json!(token),
        _ => {}
    }
    if settings.position == Position::Opaque {
        meta["cursor"] = json!(call.token(page.last.or(query.after).unwrap_or_default(), ""));
    }
    let write = |item: &Item| write(item, settings);
    let reply = match settings.shape {
        Shape::Envelope => json_reply(format!(r#"{{"data":{{"items":{}}},"meta":{meta}}}"#, page.array(write))),
        Shape::Array => json_reply(page.array(write)),
        Shape::Ndjson => {
            let lines: String = page.texts(write).into_iter().map(|line| line + "\n").collect();
            Reply::new(200, "application/x-ndjson", lines)
        }
    };
    Ok(match url.filter(|_| settings.paging == Paging::LinkHeader) {
        Some(url) => reply.with_header("link", &format!(r#"<{}>; rel="first", <{url}>; rel="next""#, settings.path())),
        None => reply,
    })
}

fn query(call: &Call, window: &str) -> Result<Query, Refusal> {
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
    let position = |text: &str| match key {
        SortKey::Time(format) => format.read(text),
        _ => text.parse().ok(),
    };
    let after = match call.read_token("page_token")? {
        Some((_, note)) if note != window => return Err(Refusal::bad_request("the token is for another query")),
        token => token.map(|(place, _)| place),
    };
    let skip = match settings.paging {
        Paging::Page(first) => {
            call.read("page", |text| text.parse::<usize>().ok()?.checked_sub(first)?.checked_mul(limit))?
        }
        _ => call.read("offset", |text| text.parse().ok())?,
    };
    let from = bound(settings.since, call.read("since", position)?);
    let to = bound(settings.until, call.read("until", position)?);
    Ok(Query { key, from, to, order: settings.order, after, skip: skip.unwrap_or(0), limit })
}

fn write(item: &Item, settings: &Settings) -> String {
    let (id, time) = (item.id, settings.time_format.write(item.time));
    let (quote, user) = (if settings.ids_as_text { "\"" } else { "" }, id.rem_euclid(997));
    format!(
        r#"{{"id":{quote}{id}{quote},"created_at":{time},"action":"document.view","actor":{{"email":"user{user}@example.com","ip":"192.0.2.{}"}},"target":"/documents/{id}"}}"#,
        user % 256
    )
}
