//! What a vendor does only now and then.

/// An occurrence that [`super::Saas::play`] brings about. It happens once, unless it is said to last.
///
/// Unless a variant says otherwise, a correct client ends up with every event exactly once, at the latest by its next
/// poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trap {
    /// A page that should have events is empty, and says that there is more. A correct client reads on.
    EmptyPage,
    /// A page holds half of its events, and is not the last. A correct client reads on.
    ShortPage,
    /// Box's next page, or Microsoft 365's next blob, repeats events of the one before. A correct client drops them.
    RepeatedEvents,
    /// Entra answers a good next link with 400, `skip token is null`. The same link works when it is tried again.
    SkipTokenIsNull,
    /// Entra throttles a query for being slow, for 2.128 seconds. A correct client waits that long.
    SlowQueryThrottled,
    /// The next blob is listed only ten minutes after it was first due to be, with its old `contentCreated`. A correct
    /// client has its events after a poll that is later than that.
    BlobListedLate,
    /// The next listing that has blobs gains one that answers `AF20051`. It holds no events, and a correct client
    /// gets past it.
    ExpiredBlobListed,
    /// As `ExpiredBlobListed`, with `AF20050`.
    MissingBlobListed,
    /// A fetch of a blob fails with `AF50000`. A correct client fetches it again.
    BlobFailsOnce,
    /// Lasts. The next blob that is fetched is cut off in mid-JSON, each time. A correct client says so and loses no
    /// other blob. It has this blob's events too if the trap is healed before it gives the blob up.
    BlobGarbled,
    /// Lasts. Microsoft 365's header is spelt `NextPageUrl`. A correct client follows it.
    NextPageUrlSpelling,
    /// Every subscription is disabled at the next call, and answers `AF20023` until it is started. A correct client
    /// starts it again, and has everything but the content that was created while it was disabled.
    SubscriptionDisabled,
    /// An error in JSON comes with status 200. A correct client does not take it for an empty log.
    ErrorUnder200,
    /// An error in XML comes with status 200. A correct client does not take it for an empty log.
    XmlErrorUnder200,
    /// Zoom's daily limit is spent until midnight UTC, and `Retry-After` is that time. A correct client stays away.
    DailyLimit,
    /// Google answers 503 for quota. A correct client backs off and tries again.
    QuotaError,
    /// Lasts. Box's position is a string, not a number. A correct client sends the same digits back.
    PositionAsString,
    /// Box's next empty page has the position `"0"`. A correct client keeps the position that it had.
    ZeroPositionWhenEmpty,
    /// Lasts. Confluence lowers `limit` to 100. A correct client steps by the reply's `limit`.
    LimitLowered,
    /// Lasts. Confluence counts records that it does not show, so pages in mid-list are short. A correct client steps
    /// by the reply's `limit`: one that steps by the rows returned sees some twice.
    HiddenRecords,
    /// Lasts. Jira's `total` exceeds what can be retrieved. A correct client stops at an empty page.
    TotalTooHigh,
    /// Lasts. Bitwarden resumes strictly before the last event's time, as it does when self-hosted. A client that
    /// follows the token has everything but the events that tie with the last of a page.
    TiesLostAtPageEdge,
    /// Lasts. Each login gives a new refresh token and ends the old one. A correct client keeps the new one, or fails
    /// loudly at its next login.
    RefreshTokenRotates,
    /// GitHub refuses calls for a minute with 403 and `retry-after`. A correct client waits, and blames no token.
    SecondaryLimit,
    /// As `SecondaryLimit`, but only the message tells what it is.
    SecondaryLimitWithoutHeader,
    /// Okta's query times out with 500, `E0000009`. A correct client tries again, with a new proof if it uses DPoP.
    QueryTimeout,
    /// Okta forgets its DPoP nonces at the next login. A correct client answers the new challenge.
    NonceRotates,
    /// PagerDuty's 200 carries a notice in `response_metadata.messages`. A correct client takes the page as usual.
    Notice,
    /// Lasts. Zendesk refuses API tokens, as it will from 2027-04-30. A client with one fails loudly, and one that uses
    /// OAuth notices nothing.
    ApiTokensRetired,
}
