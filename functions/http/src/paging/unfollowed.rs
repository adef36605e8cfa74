//! A page with no way on where the config looks. It is the last, unless it shows one elsewhere.

use tidemark_core::config::{MarkType, PagingType};

use super::signs::Lead;
use super::{Evidence, Fill, Paginator, Pointer, Signs, Turn, Visit};
use crate::decode::{Habits, Items, Slope};

impl Paginator<'_> {
    pub(super) fn without_a_pointer(
        &mut self,
        visit: &Visit<'_>,
        page: &Items<'_>,
        (signs, fill): (&Signs, Fill),
        habits: &Habits,
    ) -> Turn<Pointer> {
        let config = &self.api.config;
        let has_worked = habits.pages_by == Some(self.setting());
        let may_be_capped = fill.looks_full() || fill == Fill::Unknown && page.count().is_multiple_of(5);
        let is_sent = |lead: &&Lead| matches!(visit.pointer, Some(Pointer::Token(sent)) if *sent == lead.value);
        let lead = signs.lead.as_ref().filter(|lead| !is_sent(lead) && !signs.say_last());
        // Where no other page has been larger, a trial costs less than a guess.
        let is_worth_a_trial = |lead: &&Lead| match page.count() {
            _ if !lead.is_sure => fill.looks_full() || !has_worked && may_be_capped,
            0 => !has_worked,
            count => count >= visit.largest || fill != Fill::Short,
        };
        let trial = lead.filter(is_worth_a_trial).and_then(|lead| self.trial_of(lead, visit));
        let is_suspect = |lead: &&Lead| {
            !has_worked && page.count() > 1 && if lead.is_sure { fill != Fill::Short } else { fill.looks_full() }
        };
        let is_only_page = visit.pointer.is_none() && !has_worked && !signs.say_last();
        let counted = signs.more_pages.as_deref().filter(|_| fill != Fill::Short);
        let counted = counted.or(signs.larger_total(page.count()).filter(|_| may_be_capped)).filter(|_| is_only_page);

        let sign = match (&signs.more, lead) {
            _ if page.has_more(config) == Some(true) => Some("`paging.more_field`"),
            (Some((place, true)), _) => Some(&**place),
            (_, Some(lead)) if trial.is_some() || is_suspect(&lead) => Some(&*lead.place),
            _ => counted,
        };
        let is_cut = is_only_page && fill == Fill::Full && config.paging.r#type == PagingType::None;
        let cause = match sign {
            Some(sign) => format!("the API says that there is more, in {sign}; {}", self.advice(lead, sign)),
            None if is_cut => format!(
                "the reply has all {} items that were asked for, so there may be more; set `paging` to the API's own type",
                page.count()
            ),
            None => return Turn::End(Evidence::NoPointer),
        };
        let can_ask_again = config.paging.r#type == PagingType::None && config.watermark.param.is_some();
        let says_more = page.has_more(config) == Some(true) || signs.say_more();
        match (page.marks().max().filter(|_| can_ask_again && page.slope() == Slope::Rising), trial) {
            (Some(top), _) => Turn::End(Evidence::RisesTo(top)),
            (None, Some(trial)) if !says_more => {
                self.on_trial = Some(cause);
                Turn::Next(trial)
            }
            _ => Turn::Fail(cause),
        }
    }

    /// The request that shows whether a lead has items behind it.
    fn trial_of(&self, lead: &Lead, visit: &Visit<'_>) -> Option<Pointer> {
        let config = &self.api.config;
        match config.paging.r#type {
            // An opaque feed would store the trial as its position.
            _ if config.watermark.r#type == MarkType::Opaque => None,
            _ if lead.is_link => self.api.link(visit.ask, &lead.value).ok().map(Pointer::Url),
            PagingType::Token => Some(Pointer::Token(lead.value.clone())),
            _ => None,
        }
    }

    fn advice(&self, lead: Option<&Lead>, sign: &str) -> String {
        let config = &self.api.config;
        let elsewhere = lead.filter(|lead| lead.place != sign).map(|lead| format!(", but one in {}", lead.place));
        let (setting, elsewhere) = (self.setting(), elsewhere.unwrap_or_default());
        match config.paging.r#type {
            PagingType::None => format!(
                "`paging.type` is `none`, so it gives no next page{elsewhere}; set `paging` to the API's own type"
            ),
            PagingType::Watermark => format!("it gives no new token in {setting}{elsewhere}; check `watermark.from`"),
            _ => format!("it gives no next page in {setting}{elsewhere}; check `paging.type` and `paging.from`"),
        }
    }
}
