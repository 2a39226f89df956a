//! The one way in which a closed set of wire phrases is declared.

/// Declares an enum of fixed phrases with an `Unknown` fallback, which is also its default.
///
/// Reading never fails: letter case is ignored, the phrases after `|` are read as the first one, and any
/// other value becomes `Unknown`.
macro_rules! vocabulary {
    (
        $(#[doc = $doc:tt])*
        $name:ident { $($(#[doc = $variant_doc:tt])* $variant:ident = $text:tt $(| $alias:tt)*,)* }
    ) => {
        $(#[doc = $doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(serde::Serialize, utoipa::ToSchema)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[doc = $variant_doc])* #[serde(rename = $text)] $variant,)*
            /// Not known, or a word that this version does not have.
            #[default]
            #[serde(rename = "unknown")]
            Unknown,
        }

        impl $name {
            /// Every value that this version has.
            pub const ALL: &'static [Self] = &[$(Self::$variant,)* Self::Unknown];

            /// The phrase on the wire.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                    Self::Unknown => "unknown",
                }
            }

            /// The value for a phrase in any letter case, else `Unknown`.
            pub fn parse(text: &str) -> Self {
                $(if [$text $(, $alias)*].iter().any(|known| known.eq_ignore_ascii_case(text)) {
                    return Self::$variant;
                })*
                Self::Unknown
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                let text: Option<String> = crate::lenient::or_none(input)?;
                Ok(text.map_or(Self::Unknown, |text| Self::parse(&text)))
            }
        }
    };
}

pub(crate) use vocabulary;
