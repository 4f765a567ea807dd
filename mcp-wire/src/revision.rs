//! The revisions of the protocol.

/// A revision of the Model Context Protocol. A later one compares as greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Revision {
    /// The first revision.
    V2024_11_05,
    /// Adds audio and tool annotations.
    V2025_03_26,
    /// Adds elicitation, structured output and resource links.
    V2025_06_18,
    /// Adds tasks, elicitation by URL and tools in sampling.
    V2025_11_25,
    /// Has no handshake: each request carries its own metadata.
    V2026_07_28,
}

impl Revision {
    /// The newest revision that opens with a handshake.
    pub const LATEST_LEGACY: Self = Self::V2025_11_25;
    /// The revision without a handshake.
    pub const MODERN: Self = Self::V2026_07_28;
    /// Every revision, newest first.
    pub const ALL: [Self; 5] =
        [Self::V2026_07_28, Self::V2025_11_25, Self::V2025_06_18, Self::V2025_03_26, Self::V2024_11_05];

    /// The revision of this name, if it is one that we speak.
    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|revision| revision.as_str() == name)
    }

    /// The name that stands in messages and headers.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }

    /// Whether the revision has no handshake.
    pub fn is_modern(self) -> bool {
        self >= Self::MODERN
    }
}

impl std::fmt::Display for Revision {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.as_str())
    }
}
