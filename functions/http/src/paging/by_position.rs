//! The paginator of an opaque mark, whose position is itself the way to the next page.

use tidemark_core::config::PagingType;
use tidemark_core::model::Fault;

use super::visited::LOOP;
use super::{Evidence, Fill, MOST_EMPTY_PAGES, Paginator, Pointer, Signs, Turn, Visit};
use crate::decode::{Habits, Items};

impl Paginator<'_> {
    /// The position after this page, unless it is the one that was sent. `page` is `None` if it cannot be read.
    pub(crate) fn new_position(&self, visit: &Visit<'_>, page: Option<&Items<'_>>) -> Result<Option<String>, Fault> {
        let position = match (self.api.pointer_in(visit, page)?, page) {
            (Some(Pointer::Url(link)), _) => Some(link),
            (_, Some(page)) => {
                let token = self.api.token_in(page, self.api.config.watermark.from.as_slice())?;
                token.map(|token| self.api.storable_token(&token))
            }
            _ => None,
        };
        Ok(position.filter(|position| !matches!(visit.pointer, Some(Pointer::Token(sent)) if sent == position)))
    }

    /// Whether to ask again from `position`, which is what [`Self::new_position`] gave.
    pub(crate) fn turn_to(
        &mut self,
        position: Option<&str>,
        visit: &Visit<'_>,
        page: &Items<'_>,
        habits: &mut Habits,
    ) -> Turn<()> {
        let (config, signs) = (&self.api.config, Signs::of(self.api, visit, page));
        let has_more = page.has_more(config).or(signs.say_more().then_some(true));
        let Some(position) = position else {
            // An API that sends no token with its last page is done. One that has never sent the field is misread.
            let is_first = match visit.pointer {
                Some(Pointer::Token(sent)) => config.watermark.start.as_ref() == Some(sent) && signs.lead.is_some(),
                _ => true,
            };
            let field = config.watermark.from.as_ref().filter(|_| page.count() > 0 && is_first);
            let size = (&signs, Fill::of(page.count(), visit.largest, config));
            // A config that knows the reply's shape so well has not misspelt the field.
            let is_as_expected = config.empty_page_has.as_ref().is_some_and(|it| page.surround.raw(it).is_some());
            let may_lack_it = is_as_expected && signs.lead.is_none() && !size.1.looks_full();
            let is_misread = !may_lack_it && field.is_some_and(|field| page.surround.raw(field).is_none());
            return match self.without_a_pointer(visit, page, size, habits) {
                _ if has_more == Some(false) && !is_misread => Turn::End(Evidence::SaidNoMore),
                // No token has ever come, so the same page may come for ever.
                Turn::End(_) if !is_misread && size.1.looks_full() && habits.pages_by.is_none() && !signs.say_last() => {
                    Turn::End(Evidence::NothingLater)
                }
                Turn::End(evidence) if !is_misread => Turn::End(evidence),
                Turn::Fail(cause) => Turn::Fail(format!("{cause}, or its pages would go round in a loop")),
                _ => Turn::Fail(
                    "the API gives no new token, so its pages would go round in a loop; check `watermark.from` and `param`".into(),
                ),
            };
        };
        habits.pages_by = Some(self.setting());
        match has_more {
            Some(false) => Turn::End(Evidence::SaidNoMore),
            None if config.paging.r#type == PagingType::None => Turn::End(Evidence::NoPointer),
            None if page.count() == 0 => {
                let may_lead_on = !config.paging.ends_when_empty
                    && !signs.say_last()
                    && self.is_new(page, &Pointer::Token(position.to_owned()));
                let goes_on = may_lead_on && self.visited.empty_in_a_row < MOST_EMPTY_PAGES;
                if goes_on { Turn::Next(()) } else { Turn::End(Evidence::EmptyPage) }
            }
            _ if self.is_new(page, &Pointer::Token(position.to_owned())) => Turn::Next(()),
            _ => Turn::Fail(LOOP.into()),
        }
    }
}
