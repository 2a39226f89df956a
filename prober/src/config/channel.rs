//! A `[[channel]]`: somewhere that pages go.

use anyhow::Result;

use super::fields::Fields;
use super::secret::Secret;

#[derive(Clone, Debug)]
pub(crate) struct Channel {
    pub webhook_url: Secret,
}

impl Channel {
    pub(super) fn read(mut fields: Fields) -> Result<Channel> {
        fields
            .choice("kind", &[("discord", ())])?
            .ok_or_else(|| fields.error("`kind` is missing"))?;
        let channel = Channel { webhook_url: fields.required("webhook_url")? };
        fields.finish().map(|()| channel)
    }
}
