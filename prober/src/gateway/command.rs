//! The words by which the program of every kind runs a gateway.

const GATEWAY_START_COMMANDS: [&str; 2] = ["gateway run", "gateway restart"];

/// Whether a command line starts a gateway, by itself or through a shell.
pub(crate) fn starts_gateway(argv: &[impl AsRef<str>]) -> bool {
    let line = argv.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(" ");
    GATEWAY_START_COMMANDS.iter().any(|command| line.contains(command))
}

/// Whether a service's command has `gateway run`, or `gateway` with no verb, which runs one too.
pub(crate) fn runs_gateway(words: &[&str]) -> bool {
    let mut rest = words.iter().skip_while(|word| **word != "gateway");
    rest.next().is_some() && rest.next().is_none_or(|it| *it == "run" || it.starts_with('-'))
}
