//! The macros that turn the list of checks into `Checks`, `Detail` and each check's struct.

use crate::Check;

/// Gives the verdict of any check's wire type.
pub(super) trait HasVerdict {
    /// The name and the description of each field beside the verdict.
    #[cfg(feature = "internal")]
    const FIELDS: &[(&str, &str)] = &[];

    fn verdict(&self) -> &Check;
    fn verdict_mut(&mut self) -> &mut Check;
}

impl HasVerdict for Check {
    fn verdict(&self) -> &Check {
        self
    }

    fn verdict_mut(&mut self) -> &mut Check {
        self
    }
}

pub(super) fn present_by_rank<K, T, const N: usize>(
    mut checks: [(u32, K, Option<T>); N],
) -> impl Iterator<Item = (K, T)> {
    checks.sort_by_key(|(rank, ..)| *rank);
    checks.into_iter().filter_map(|(_, name, check)| Some((name, check?)))
}

macro_rules! checks {
    (
        shared_details { $($shared:tt)* }
        required {$(
            $(#[doc = $doc:tt])*
            $name:ident as $id:ident: $type:ident {
                title: $title:tt, rank: $rank:tt, details: { $($detail:tt)* }, $($fields:tt)*
            }
        )*}
        optional {$(
            $(#[doc = $opt_doc:tt])*
            $opt_name:ident as $opt_id:ident: $opt_type:ident {
                title: $opt_title:tt, rank: $opt_rank:tt, details: { $($opt_detail:tt)* }, $($opt_fields:tt)*
            }
        )*}
    ) => {
        crate::meaning::meanings! {
            /// Why a check is as it is. A fixed phrase: it never holds text from the gateway.
            Detail { $($shared)* $($($detail)*)* $($($opt_detail)*)* }
        }

        /// One of the checks.
        #[doc(hidden)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum CheckName { $($id,)* $($opt_id,)* }

        impl CheckName {
            /// Its key in the JSON.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$id => stringify!($name),)*
                    $(Self::$opt_id => stringify!($opt_name),)*
                }
            }
        }

        $(declare::wire_type! { $type $($fields)* })*
        $(declare::wire_type! { $opt_type $($opt_fields)* })*

        /// Every check. The first six are also in Hermes's own report; the others are absent where they do not apply.
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[non_exhaustive]
        pub struct Checks {
            $($(#[doc = $doc])* pub $name: $type,)*
            $(
                $(#[doc = $opt_doc])*
                #[serde(skip_serializing_if = "Option::is_none")]
                pub $opt_name: Option<$opt_type>,
            )*
        }

        impl Checks {
            /// Each check that is present, by its wire name, the gravest subjects first.
            pub fn iter(&self) -> impl Iterator<Item = (&'static str, &Check)> {
                self.named().map(|(name, check)| (name.as_str(), check))
            }

            /// As [`iter`](Self::iter), with typed names.
            #[doc(hidden)]
            pub fn named(&self) -> impl Iterator<Item = (CheckName, &Check)> {
                declare::present_by_rank([
                    $(($rank, CheckName::$id, Some(self.$name.verdict())),)*
                    $(($opt_rank, CheckName::$opt_id, self.$opt_name.as_ref().map($opt_type::verdict)),)*
                ])
            }

            /// As [`iter`](Self::iter), to change them.
            #[doc(hidden)]
            pub fn iter_mut(&mut self) -> impl Iterator<Item = (&'static str, &mut Check)> {
                declare::present_by_rank([
                    $(($rank, stringify!($name), Some(self.$name.verdict_mut())),)*
                    $(($opt_rank, stringify!($opt_name), self.$opt_name.as_mut().map($opt_type::verdict_mut)),)*
                ])
            }
        }

        #[cfg(feature = "internal")]
        #[doc(hidden)]
        impl Checks {
            /// Every check that this version has, in the order of the JSON.
            pub const DECLARED: &[crate::internal::DeclaredCheck] = &[
                $(crate::internal::DeclaredCheck {
                    name: stringify!($name), title: $title, rank: $rank, fields: $type::FIELDS,
                    details: declare::described!($($detail)*),
                },)*
                $(crate::internal::DeclaredCheck {
                    name: stringify!($opt_name), title: $opt_title, rank: $opt_rank, fields: $opt_type::FIELDS,
                    details: declare::described!($($opt_detail)*),
                },)*
            ];

            /// The details that any check may have, each with its doc comment.
            pub const SHARED_DETAILS: &[(Detail, &str)] = declare::described!($($shared)*);

            /// The verdict of the check with this name. An absent check is added first.
            pub fn entry(&mut self, name: &str) -> Option<&mut Check> {
                match name {
                    $(stringify!($name) => Some(self.$name.verdict_mut()),)*
                    $(stringify!($opt_name) => Some(self.$opt_name.get_or_insert_default().verdict_mut()),)*
                    _ => None,
                }
            }
        }
    };
}

/// Declares the struct of a check that has `fields`. A plain `Check` needs none.
macro_rules! wire_type {
    (Check) => {};
    (
        $type:ident
        $(#[doc = $doc:tt])*
        fields: {
            $(#[doc = $verdict_doc:tt])*
            check: Check,
            $(
                $(#[doc = $field_doc:tt])*
                $(#[serde $serde:tt])?
                $field:ident: $outer:ident $(<$inner:ident>)?,
            )*
        },
    ) => {
        $(#[doc = $doc])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[non_exhaustive]
        pub struct $type {
            $(#[doc = $verdict_doc])*
            #[serde(flatten)]
            pub check: Check,
            $($(#[doc = $field_doc])* $(#[serde $serde])? pub $field: $outer $(<$inner>)?,)*
        }

        impl From<Check> for $type {
            /// With this verdict, and nothing counted.
            fn from(check: Check) -> Self {
                Self { check, ..Self::default() }
            }
        }

        impl HasVerdict for $type {
            #[cfg(feature = "internal")]
            const FIELDS: &[(&str, &str)] = &[$((stringify!($field), concat!($($field_doc),*)),)*];

            fn verdict(&self) -> &Check {
                &self.check
            }

            fn verdict_mut(&mut self) -> &mut Check {
                &mut self.check
            }
        }
    };
}

#[cfg(feature = "internal")]
macro_rules! described {
    ($($(#[doc = $doc:tt])* $variant:ident = $($text:literal)|+ => $meaning:tt $advice:literal,)*) => {
        &[$((Detail::$variant, concat!($($doc),*)),)*]
    };
}

#[cfg(feature = "internal")]
pub(super) use described;
pub(super) use {checks, wire_type};
