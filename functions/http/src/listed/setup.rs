//! The call that switches a list on.

use std::time::Duration;

use tidemark_core::model::Fault;
use tidemark_core::model::time::TimeExt;
use tidemark_core::net::{Meaning, Page};
use tidemark_core::source::window::Window;

use super::Listed;
use crate::api::Ask;

/// A call may take a while to have its effect, and an API may ration them.
const BETWEEN_CALLS: Duration = Duration::from_mins(15);

impl Listed {
    /// The reply to `ask`, after the set-up call if the API wants one. It is never made unasked, since it may undo
    /// what another program has set up.
    pub(super) async fn switched_on(&self, ask: &Ask, window: &mut Window<'_, '_, Self>) -> Result<Page, Fault> {
        let (list, now) = (&self.list, window.reading.now());
        let is_off = |reply: &Page| list.http.meaning_of(reply) == Some(Meaning::NeedsSetup);
        let mut reply = list.send(ask).await?;
        if let Some(setup) = self.fetch.setup.as_ref().filter(|_| is_off(&reply)) {
            let said = list.refusal(&reply);
            if window.is_history() || list.http.is_previewed() {
                return Err(Fault::Failed(format!(
                    "{said}; the list is switched off, and `tidemark run` switches it on"
                )));
            }
            if std::mem::take(&mut window.notes().is_switched_on) {
                window.reading.gap(format!("the list was switched off, and may lack what happened meanwhile: {said}"));
            }
            if let Some(at) = window.notes().set_up_at.filter(|at| now.elapsed_since(*at) < BETWEEN_CALLS) {
                let next = at.plus(BETWEEN_CALLS).whole_second();
                return Err(Fault::Failed(format!(
                    "{said}; the set-up call has had no effect yet, and is made again after {next}"
                )));
            }
            window.notes().set_up_at = Some(now);
            window.save().await?;
            // Its own limit is not that of the list, and must not slow that.
            let answer = list.unpaced().send(&Ask::Setup(setup.path.clone())).await?;
            reply = list.send(ask).await?;
            if is_off(&reply) {
                let cause = list.refusal(if answer.status().is_success() { &reply } else { &answer });
                return Err(Fault::Failed(format!("the set-up call has not switched the list on: {cause}")));
            }
        }
        if reply.status().is_success() {
            (window.notes().is_switched_on, window.notes().set_up_at) = (true, None);
        }
        Ok(reply)
    }
}
