//! What a test can change about the account.

use jiff::SignedDuration;

/// What a read from an etag above the range's newest draws. The service does not document it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FalseEtag {
    /// A 304 with the same etag.
    Echoed,
    /// A 304 with the range's newest.
    Corrected,
    /// A 400.
    Refused,
}

impl FalseEtag {
    pub const ALL: [Self; 3] = [Self::Echoed, Self::Corrected, Self::Refused];
}

/// The account's names, credentials and habits.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The one database.
    pub database: String,
    /// The one container.
    pub container: String,
    /// The master key, in base64.
    pub key: String,
    /// The Entra ID tenant.
    pub tenant_id: String,
    /// The tenant's one application.
    pub client_id: String,
    /// That application's secret.
    pub client_secret: String,
    /// Whether the application may read metadata and the change feed.
    pub has_reader_role: bool,
    /// The scope that the account's cloud takes. The tenant issues tokens for any.
    pub scope: String,
    /// How long a token lasts.
    pub token_life: SignedDuration,
    /// The most ranges in one page of the listing.
    pub ranges_per_page: usize,
    /// Whether the listing still shows ranges that have split or merged.
    pub lists_parents: bool,
    /// The most changes in one page, whatever the request asks for.
    pub largest_page: usize,
    /// A read whose page would hold more changes than this is told to reduce its page size.
    pub largest_request: usize,
    pub false_etag: FalseEtag,
    /// An account with several write regions takes no start time.
    pub has_many_write_regions: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            database: "Shop".to_owned(),
            container: "Orders".to_owned(),
            key: "c3RhbmQtaW4gbWFzdGVyIGtleSwgZ29vZCBmb3Igbm90aGluZyBlbHNlPz8/Pj4+".to_owned(),
            tenant_id: "11111111-2222-3333-4444-555555555555".to_owned(),
            client_id: "66666666-7777-8888-9999-000000000000".to_owned(),
            client_secret: "stand-in~entra+secret".to_owned(),
            has_reader_role: true,
            scope: "https://cosmos.azure.com/.default".to_owned(),
            token_life: SignedDuration::from_secs(3599),
            ranges_per_page: 100,
            lists_parents: true,
            largest_page: 5000,
            largest_request: usize::MAX,
            false_etag: FalseEtag::Echoed,
            has_many_write_regions: false,
        }
    }
}
