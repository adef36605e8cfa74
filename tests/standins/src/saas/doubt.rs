//! What is not known about a vendor.

/// A behaviour that no reference confirms. Each variant names the side that [`super::Saas::flip`] changes to.
///
/// A correct client works on either side of each, and with all of a product's doubts flipped at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// An event exactly on the lower bound is left out.
    StartIsExclusive,
    /// An event exactly on the lower bound is listed.
    StartIsInclusive,
    /// An event exactly on the upper bound is left out. At Zoom, that is the whole day `to`.
    EndIsExclusive,
    /// An event exactly on the upper bound is listed.
    EndIsInclusive,
    /// Zoom's days are those of UTC-8, not of UTC.
    DaysAreLocal,
    /// Atlassian's `from` and `to` apply to the event's time, not to the time it was processed.
    BoundsFilterEventTime,
    /// Jira takes a bound that ends in `Z` for one with no zone, and lists nothing.
    ZuluMatchesNothing,
    /// A start before the oldest time kept is served, not refused.
    OldStartClamped,
    /// Auth0 refuses a `from` that has aged out, and does not skip ahead.
    OldStartRefused,
    /// A window that is too long is silently cut to its newest part, not refused.
    WideSpanClamped,
    /// A window that is too long is refused, not silently cut.
    WideSpanRefused,
    /// GitLab's limit of 30 days holds for groups and projects too.
    SpanLimitedEverywhere,
    /// An empty page has no key for its items, in place of `[]`.
    EmptyItemsAbsent,
    /// An empty page has null for its items, in place of `[]`. It wins over `EmptyItemsAbsent`.
    EmptyItemsNull,
    /// An empty page has `[]`, where Google leaves the key out and Tailscale gives null.
    EmptyItemsListed,
    /// Entra's directory audits come oldest first unless an order is asked for. 1Password's pages are reversed.
    DefaultOrderReversed,
    /// Pages hold only half of the supposed maximum, and a larger size is lowered, not refused.
    PageSizeClamped,
    /// Atlassian's `meta.next` is null on the last page, and does not serve the next poll.
    CursorEndsWithList,
    /// Cloudflare's cursor is in `result_info.cursors.after`.
    CursorIsNested,
    /// Confluence's `_links.next` starts with `/wiki`, which `_links.base` has too.
    NextLinkFromRoot,
    /// Entra answers a stale link with 400, not 410.
    StaleLinkIs400,
    /// Box answers a stale position with the oldest events, not with 400.
    StalePositionRestarts,
    /// Workday refuses an offset at its row cap, in place of an empty page.
    OffsetPastCapRefused,
    /// Duo's total is a lower bound that stops at 100.
    TotalInexact,
    /// Duo's total counts only from the page on.
    TotalShrinks,
    /// Workday's `total` counts rows beyond the cap, and Confluence's `size` those beyond the page.
    TotalCountsEverything,
    /// Events share ids, two by two. At GitHub, this affects the events that are added from then on.
    IdsRepeat,
    /// Every third event has no id. At GitHub, this affects the events that are added from then on.
    SomeIdsAbsent,
    /// Throttling has status 429, not the vendor's usual 403 or 503.
    ThrottledAs429,
    /// Google's throttling has status 403 and the reason `rateLimitExceeded`. It wins over `ThrottledAs429`.
    ThrottledAs403,
    /// Nothing says how much of the rate limit is left or when to come back.
    NoRateHeaders,
    /// Entra's `Retry-After` has no fraction.
    RetryAfterIsWhole,
    /// The reset of the rate limit is in epoch seconds, not a date.
    ResetInEpochSeconds,
    /// Access tokens last ten minutes.
    ShortLivedTokens,
    /// The token's reply has no `expires_in`.
    ExpiresInAbsent,
    /// GitHub gives out an installation's token with 200, not 201.
    TokenStatusIs200,
    /// Google refuses an assertion that has no `kid`.
    KeyIdRequired,
    /// Zendesk refuses a login that is a form, or that asks for the scope `auditlogs:read`.
    OnlyDocumentedLogin,
    /// Duo refuses signatures made with SHA-1.
    Sha1Refused,
    /// Duo's `Date` may be off by 30 seconds, not by five minutes.
    LittleSkewAllowed,
}
