//! The Salesforce client of Tidemark's functions.
