//! Describes the routes, and keeps `openapi.json` equal to that description.

use readiness_api::{ErrorBody, Fleet, Health, History, OPENAPI_JSON, Report};
use utoipa::OpenApi;
use utoipa::openapi::path::{OperationBuilder, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{
    Content, Header, HttpMethod, Object, Ref, RefOr, ResponseBuilder, Schema, Type,
};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "readiness-server",
        description = "How an AI-agent gateway is: states and counts only. \
            Later versions may add fields and enum values, so ignore those that you do not know."
    ),
    components(schemas(Health, Report, History, Fleet, ErrorBody))
)]
struct Types;

#[derive(Clone, Copy)]
enum Body {
    Json(&'static str),
    AnyJson,
    Text(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Open, with a yes or a no.
    Probe,
    Bearer,
    Static,
}

/// Path, operation id, kind, body, summary.
const ROUTES: &[(&str, &str, Kind, Body, &str)] = &[
    ("/health", "health", Kind::Probe, Body::Json("Health"), "Is the gateway alive?"),
    ("/v1/health", "v1_health", Kind::Probe, Body::Json("Health"), "The same as /health"),
    ("/readyz", "readyz", Kind::Probe, Body::Json("Health"), "Should the gateway get traffic?"),
    ("/livez", "livez", Kind::Probe, Body::Json("Health"), "Does the sidecar itself work?"),
    (
        "/health/detailed",
        "detailed",
        Kind::Bearer,
        Body::Json("Report"),
        "Every check. The answer is 200 whatever they say",
    ),
    ("/health/history", "history", Kind::Bearer, Body::Json("History"), "The past, and uptime"),
    ("/fleet", "fleet", Kind::Bearer, Body::Json("Fleet"), "Every target that the prober watches"),
    ("/metrics", "metrics", Kind::Bearer, Body::Text("text/plain"), "The report for Prometheus"),
    ("/status", "status", Kind::Static, Body::Text("text/html"), "The status page"),
    ("/openapi.json", "openapi", Kind::Static, Body::AnyJson, "This description"),
];

fn response(description: &str, body: Body, method: &HttpMethod) -> ResponseBuilder {
    let (media_type, schema): (_, RefOr<Schema>) = match body {
        Body::Json(name) => ("application/json", Ref::from_schema_name(name).into()),
        Body::AnyJson => ("application/json", Object::with_type(Type::Object).into()),
        Body::Text(media_type) => (media_type, Object::with_type(Type::String).into()),
    };
    let response = ResponseBuilder::new().description(description);
    match method {
        HttpMethod::Head => response,
        _ => response.content(media_type, Content::new(Some(schema))),
    }
}

fn operation(kind: Kind, body: Body, method: &HttpMethod) -> OperationBuilder {
    let answer = |description| response(description, body, method);
    let operation = OperationBuilder::new();
    match kind {
        Kind::Static => operation.response("200", answer("It holds no gateway data.")),
        Kind::Probe => operation
            .response("200", answer("Yes."))
            .response("503", answer("No, or the sidecar cannot tell.")),
        Kind::Bearer => {
            let refusal = response("No valid bearer token.", Body::Json("ErrorBody"), method)
                .header("WWW-Authenticate", Header::default());
            operation
                .security(SecurityRequirement::new("bearer", [""; 0]))
                .response("200", answer("As of the last refresh."))
                .response("401", refusal)
        }
    }
}

fn with_range(operation: OperationBuilder, method: &HttpMethod) -> OperationBuilder {
    let ranges =
        Object::builder().schema_type(Type::String).enum_values(Some(["24h", "7d", "30d", "90d"]));
    let range = ParameterBuilder::new()
        .name("range")
        .parameter_in(ParameterIn::Query)
        .description(Some("How far back to go. The default is `24h`."))
        .schema(Some(ranges));
    operation
        .parameter(range)
        .response("400", response("No such range.", Body::Json("ErrorBody"), method))
}

fn description() -> utoipa::openapi::OpenApi {
    let mut spec = Types::openapi();
    let bearer = HttpBuilder::new()
        .scheme(HttpAuthScheme::Bearer)
        .description(Some("A JWT from `readiness-server token`, or a static token."));
    spec.components
        .get_or_insert_default()
        .add_security_scheme("bearer", SecurityScheme::Http(bearer.build()));
    for &(path, id, kind, body, summary) in ROUTES {
        let mut methods = vec![(HttpMethod::Get, "get"), (HttpMethod::Head, "head")];
        methods.extend((kind == Kind::Probe).then_some((HttpMethod::Options, "options")));
        for (method, verb) in methods {
            let mut operation = operation(kind, body, &method)
                .operation_id(Some(format!("{verb}_{id}")))
                .summary(Some(summary));
            if id == "history" {
                operation = with_range(operation, &method);
            }
            spec.paths.add_path_operation(path, vec![method], operation);
        }
    }
    spec
}

#[test]
fn openapi_json_is_up_to_date() {
    let generated = description().to_pretty_json().unwrap() + "\n";
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/openapi.json"), &generated).unwrap();
        return;
    }
    assert!(
        generated.lines().eq(OPENAPI_JSON.lines()),
        "openapi/openapi.json has drifted from the code. Mend it with:\n\
         UPDATE_OPENAPI=1 cargo test --workspace --test spec"
    );
}
