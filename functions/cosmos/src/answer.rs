//! What the reply to a read means, and what evidence there is when it brings nothing.

use std::cmp::Ordering;

use tidemark_core::model::Fault;
use tidemark_core::net::{Page, decoded};

use crate::client::{Client, etag, substatus};
use crate::cursor::Etag;
use crate::documents::Documents;
use crate::layout::Layout;
use crate::read::Read;

/// A replica that lags also seems to lie behind our etag, but not for long.
const LOOKS_BEFORE_A_RESET: u32 = 3;

pub(crate) enum Answer {
    /// With the position beyond it, if the reply gave one that lies further on.
    Page(Page, Option<Etag>),
    /// The slice has been read to its end.
    NothingNew(Option<Etag>),
    /// The reply brought nothing, and nothing shows that the slice has been read to its end.
    Unproven,
    /// The range's newest position, which the read only asked for.
    Newest(u64),
    /// The same read may be served with fewer items.
    AskForFewer,
    /// The range is moving or has gone. With the ranges as they are now, if they may have changed.
    AskAgain(Fault, Option<Layout>),
    EtagRefused(String),
}

/// One read, on its way to an answer.
pub(crate) struct Asking<'a> {
    pub client: &'a Client,
    pub read: &'a Read,
    /// The times in a row that this slice has had to be asked for again.
    pub setbacks: u32,
    /// Whether the read's etag was handed out in this very poll, so that the range is known to reach it.
    pub is_etag_fresh: bool,
}

impl Asking<'_> {
    pub(crate) async fn next_page(&self) -> Result<Answer, Fault> {
        let reply = self.read.send(self.client).await?;
        let own = self.read.etag.as_ref();
        let is_echo = etag(&reply).zip(own).is_some_and(|(etag, own)| etag.compare(own) == Some(Ordering::Equal));
        match (reply.status().as_u16(), self.beyond(&reply)) {
            (200, Some(beyond)) => Ok(Answer::Page(reply, Some(beyond))),
            (304, Some(beyond)) => Ok(Answer::NothingNew(Some(beyond))),
            (304, None) if is_echo && (self.is_etag_fresh || own.and_then(Etag::number).is_none_or(|lsn| lsn == 0)) => {
                Ok(Answer::NothingNew(None))
            }
            (200 | 304, None) => self.explain_standstill(reply, is_echo).await,
            (400 | 413, _) => self.explain_bad_request(&reply).await,
            _ => self.explain_failure(&reply).await,
        }
    }

    /// Asks where the range ends just now.
    pub(crate) async fn newest(&self) -> Result<Answer, Fault> {
        let reply = self.read.for_the_newest().send(self.client).await?;
        let newest = etag(&reply).as_ref().and_then(Etag::number).filter(|_| is_empty(&reply));
        match reply.status().as_u16() {
            200 | 304 | 400 => Ok(newest.map_or(Answer::Unproven, Answer::Newest)),
            _ => self.explain_failure(&reply).await,
        }
    }

    /// An etag above the range's newest, as after a restore, draws the same 304 as one at its end.
    async fn explain_standstill(&self, reply: Page, is_echo: bool) -> Result<Answer, Fault> {
        let is_page = reply.status() == 200;
        let Some(own) = self.read.etag.as_ref().and_then(Etag::number) else {
            return Ok(if is_page { Answer::Page(reply, None) } else { Answer::Unproven });
        };
        let (range, mut looks) = (&self.read.range.id, 1);
        loop {
            return Ok(match self.newest().await? {
                Answer::Newest(newest) if newest < own && looks == LOOKS_BEFORE_A_RESET => {
                    Answer::EtagRefused(format!(
                        "the etag \"{own}\" is above \"{newest}\", the newest of range {range}, as after a restore"
                    ))
                }
                Answer::Newest(newest) if newest < own => {
                    if !self.client.http.back_off(looks).await {
                        return Err(Fault::Failed(format!("range {range} lies behind the etag \"{own}\"")));
                    }
                    looks += 1;
                    continue;
                }
                Answer::Newest(newest) if newest == own && is_empty(&reply) => Answer::NothingNew(None),
                Answer::Newest(_) | Answer::Unproven if is_page => Answer::Page(reply, None),
                Answer::Newest(_) if is_echo => self.read_what_came_since().await?,
                Answer::Newest(newest) => {
                    let said = format!(
                        "Cosmos DB answered 304 with no new etag, though range {range} goes on to \"{newest}\""
                    );
                    Answer::AskAgain(
                        Fault::Failed(format!("{said}; check for a proxy that caches or drops headers")),
                        None,
                    )
                }
                other => other,
            });
        }
    }

    /// The range goes on past an etag that drew a 304: it has just been written to, or the 304 was stale.
    async fn read_what_came_since(&self) -> Result<Answer, Fault> {
        let reply = self.read.send(self.client).await?;
        match (reply.status().as_u16(), self.beyond(&reply)) {
            (200, beyond) => Ok(Answer::Page(reply, beyond)),
            (304, None) => Ok(Answer::Unproven),
            (304, beyond) => Ok(Answer::NothingNew(beyond)),
            (400 | 413, _) => self.explain_bad_request(&reply).await,
            _ => self.explain_failure(&reply).await,
        }
    }

    /// The reply's etag, unless it is ours or lies behind it.
    fn beyond(&self, reply: &Page) -> Option<Etag> {
        let own = self.read.etag.as_ref();
        etag(reply).filter(|etag| own.and_then(|own| etag.compare(own)).is_none_or(Ordering::is_gt))
    }

    /// Neither a refused size nor a refused etag has a status of its own, so this asks again without each.
    async fn explain_bad_request(&self, reply: &Page) -> Result<Answer, Fault> {
        let (read, refusal) = (self.read, self.client.refusal(reply));
        let smallest = read.of_one_item();
        if blames_the_size(reply) {
            let advice = "even one item is refused, so only Azure support can mend this; the etag is kept";
            return (read.most_items > 1)
                .then_some(Answer::AskForFewer)
                .ok_or(Fault::Failed(format!("{refusal}; {advice}")));
        }
        // Also a second try, so that one stray 400 does not cost the cursor.
        if self.is_served(&smallest).await? {
            return Ok(if read.most_items > 1 { Answer::AskForFewer } else { Answer::AskAgain(refusal, None) });
        }
        let plain = smallest.without_etag();
        if let Some(etag) = &read.etag
            && self.is_served(&plain).await?
        {
            return Ok(Answer::EtagRefused(format!("range {} refuses the etag {etag}: {refusal}", read.range.id)));
        }
        if read.has_start_time() && self.is_served(&plain.without_start_time()).await? {
            let advice = "this account takes no start time; set `start` and the cursor to `beginning`";
            return Err(Fault::Failed(format!("{refusal}; {advice}")));
        }
        Err(refusal)
    }

    async fn is_served(&self, read: &Read) -> Result<bool, Fault> {
        let reply = read.send(self.client).await?;
        match reply.status().as_u16() {
            200 | 304 => Ok(true),
            400 if !blames_the_size(&reply) => Ok(false),
            _ => Err(self.client.refusal(&reply)),
        }
    }

    async fn explain_failure(&self, reply: &Page) -> Result<Answer, Fault> {
        let (client, refusal) = (self.client, self.client.refusal(reply));
        match (reply.status().as_u16(), substatus(reply)) {
            // A range that is migrating, a replica that lags, or a conflict: the range itself is still there.
            (410, Some(1008)) | (404, Some(1002)) | (449, _) if client.http.back_off(self.setbacks).await => {
                Ok(Answer::AskAgain(refusal, None))
            }
            (410, _) if client.http.back_off(self.setbacks).await => {
                Ok(Answer::AskAgain(refusal, Some(Layout::load(client).await?)))
            }
            _ => Err(refusal),
        }
    }
}

fn is_empty(reply: &Page) -> bool {
    let holds_nothing = |body: &[u8]| Documents::parse(body, reply.headers()).is_ok_and(|it| it.count() == 0);
    reply.status() == 304 || reply.status() == 200 && decoded(reply.body()).is_ok_and(|body| holds_nothing(&body))
}

fn blames_the_size(reply: &Page) -> bool {
    let says_so = |body: &[u8]| String::from_utf8_lossy(body).to_ascii_lowercase().contains("reduce page size");
    reply.status() == 413 || says_so(reply.body())
}
