//! Which keys of an `http` feed go together.

use super::{HttpConfig, MarkType, Method, ReplyFormat};
use crate::config::error::{Problem, refuse};
use crate::config::values::check_headers;

impl HttpConfig {
    pub(super) fn validate(&self) -> Result<(), Problem> {
        self.validate_request()?;
        self.validate_login()?;
        self.validate_timing()?;
        self.validate_reply()?;
        self.fetch.iter().try_for_each(|_| self.validate_fetch())?;
        self.validate_errors()?;
        self.watermark.validate(self).map_err(|problem| problem.within("watermark"))?;
        self.paging.validate(self).map_err(|problem| problem.within("paging"))
    }

    fn validate_request(&self) -> Result<(), Problem> {
        let is_get = self.method == Method::Get;
        refuse(is_get && self.body.is_some(), "body", "a GET has no body; add `method: POST`")?;
        refuse(is_get && self.sends_params_in_body(), "params_in", "a GET has no body; add `method: POST`")?;
        refuse(self.parsed_body().is_none(), "body", "this must be a mapping, or the text of a JSON object")?;
        let is_sent = |name: &String| self.query.contains_key(name) || self.url.0.query_pairs().any(|it| it.0 == *name);
        refuse(!self.query_in_links.iter().all(is_sent), "query_in_links", "this takes names that `query` has")?;
        check_headers(&self.headers)
    }

    fn validate_timing(&self) -> Result<(), Problem> {
        let is_timed = self.watermark.r#type == MarkType::Timestamp;
        let idle = "this has no effect without a timestamp mark; remove it";
        refuse(!is_timed && self.watermark.start_param.is_none() && self.lookback.is_some(), "lookback", idle)?;
        refuse(!is_timed && self.settle_window.is_some(), "settle_window", idle)?;
        let is_opaque = self.watermark.r#type == MarkType::Opaque;
        let idle = "this has no effect with an opaque mark; remove it";
        refuse(is_opaque && self.sweep_after.is_some(), "sweep_after", idle)?;
        refuse(is_opaque && self.order.is_some(), "order", idle)
    }

    fn validate_reply(&self) -> Result<(), Problem> {
        let is_lines = self.format == Some(ReplyFormat::Ndjson);
        refuse(is_lines && self.items_field.is_some(), "items_field", "each line of NDJSON is an item; remove this")?;
        let is_idle = self.empty_page_has.is_some() && self.items_field.is_none();
        refuse(is_idle, "empty_page_has", "this has no effect without `items_field`; remove it")?;
        let has_no_time = self.watermark.r#type != MarkType::Timestamp && self.timestamp_field.is_empty();
        let idle = "this has no effect without `timestamp_field`; add that, or remove this";
        refuse(has_no_time && self.timestamp_format.is_some(), "timestamp_format", idle)?;
        refuse(has_no_time && self.timezone.is_some(), "timezone", idle)?;
        let advice = "the body holds the count, so it is not itself the array; add `items_field`";
        refuse(self.paging.total_field.is_some() && self.items_field.is_none(), "items_field", advice)
            .map_err(|problem| problem.caused_by(&["paging.total_field"]))?;
        let is_token = self.watermark.r#type == MarkType::Opaque && self.watermark.from.is_some();
        let advice = "the body holds the next position, so it is not itself the array; add `items_field`";
        refuse((!self.paging.from.is_empty() || is_token) && self.items_field.is_none(), "items_field", advice)
            .map_err(|problem| problem.caused_by(&["paging.from", "watermark.from"]))
    }
}
