//! What a preview is told of a page.

use tidemark_core::config::MarkType;
use tidemark_core::net::Aspect;

use super::split::Layout;
use super::{Items, OwnTime};
use crate::api::Api;

impl Items<'_> {
    pub(super) fn account_for(&self, api: &Api) {
        let (config, http, count) = (&api.config, &api.http, self.count());
        http.explain(Aspect::Items, || match (&config.items_field, self.layout) {
            (Some(field), _) => format!("{count} in `{field}`"),
            (None, Some(Layout::Lines)) => format!("{count}, one on each line"),
            (None, _) => format!("{count}, as the body's own array"),
        });
        let paging = &config.paging;
        let token = config.watermark.from.as_ref().filter(|_| config.watermark.r#type == MarkType::Opaque);
        let singles = [("paging.more_field", &paging.more_field), ("paging.total_field", &paging.total_field)];
        let in_the_body = singles.into_iter().filter_map(|(key, field)| Some((key, field.as_ref()?)));
        let pointers =
            paging.from.iter().map(|field| ("paging.from", field)).chain(token.map(|it| ("watermark.from", it)));
        // An empty page may leave these out.
        for (key, field) in in_the_body.chain(pointers).filter(|_| count > 0) {
            http.note_setting(key, field, self.surround.raw(field).is_some());
        }
        if let Some(field) = &config.error_field {
            http.note_setting("error_field", field, self.surround.raw(field).is_some());
        }
        if count == 0 {
            return;
        }

        let having = |key: &str, field: &String| {
            let has_it = self.items.iter().filter(|item| item.record.iter().any(|it| it.text(field).is_some())).count();
            http.note_setting(key, field, has_it > 0);
            format!("`{field}` in {has_it} of {count}")
        };
        let all_having =
            |key: &str, fields: &[String]| Vec::from_iter(fields.iter().map(|it| having(key, it))).join(", ");
        http.explain(Aspect::Id, || match config.id_field.is_empty() {
            true => "no `id_field`, so each is known by its content".to_owned(),
            false => all_having("id_field", &config.id_field),
        });
        let marks = all_having(config.mark_key(), config.mark_fields());
        http.explain(Aspect::Time, || {
            let unreadable = self.items.iter().filter(|item| item.time == OwnTime::Unreadable).count();
            let unreadable =
                if unreadable > 0 { format!(", of which {unreadable} cannot be read") } else { String::new() };
            match (config.timestamp_field.is_empty(), config.watermark.r#type) {
                (true, MarkType::Timestamp) => format!("the mark, {marks}{unreadable}"),
                (true, _) => "no `timestamp_field`, so each takes its page's time".to_owned(),
                (false, _) => all_having("timestamp_field", &config.timestamp_field) + &unreadable,
            }
        });
    }
}
