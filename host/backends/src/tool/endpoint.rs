//! A tool behind an HTTP endpoint. The operator writes the URL, and an agent only fills its placeholders.

use lazaret_core::{Error, Size, json};
use lazaret_kernel::{BackendError, result_too_large};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName};
use reqwest::{Client, Method, RequestBuilder, Url};
use serde_json::{Map, Value};

use crate::http;
use crate::http::FixedHeaders;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Debug, Clone)]
pub(super) struct HttpTool {
    template: Template,
    pub(super) method: Method,
    pub(super) headers: Headers,
}

/// What is sent with every request to an endpoint or a server.
#[derive(Debug, Clone)]
pub(super) struct Headers {
    pub(super) key: Option<KeySource>,
    pub(super) fixed: FixedHeaders,
}

/// A key's environment variable and header. With no header, the key is sent as a bearer token.
#[derive(Debug, Clone)]
pub(super) struct KeySource {
    pub(super) variable: String,
    pub(super) header: Option<HeaderName>,
}

pub(super) struct Connected {
    endpoint: HttpTool,
    client: Client,
}

/// A URL with `{name}` placeholders in its path or its query.
#[derive(Debug, Clone)]
struct Template {
    /// For each placeholder, the text before it and its name.
    blanks: Vec<(String, String)>,
    end: String,
    /// The URL with `x` in each placeholder.
    sample: Url,
}

impl HttpTool {
    pub(super) fn new(url: &str, method: Method, headers: Headers) -> Result<Self, Error> {
        Ok(Self { template: Template::parse(url.trim())?, method, headers })
    }

    /// The URL template, with its placeholders unfilled.
    pub(super) fn url(&self) -> String {
        let blanks =
            self.template.blanks.iter().map(|(before, name)| format!("{before}{{{name}}}"));
        blanks.chain([self.template.end.clone()]).collect()
    }

    pub(super) fn placeholders(&self) -> Vec<&str> {
        self.template.blanks.iter().map(|(_, name)| name.as_str()).collect()
    }

    pub(super) fn host(&self) -> String {
        http::host_of(&self.template.sample)
    }

    pub(super) fn connect(self) -> Result<Connected, Error> {
        let client = http::client(&self.template.sample, self.headers.with_key()?)?;
        Ok(Connected { endpoint: self, client })
    }
}

impl Headers {
    pub(super) fn with_key(&self) -> Result<HeaderMap, Error> {
        let mut all = self.fixed.as_map().clone();
        if let Some(KeySource { variable, header }) = &self.key {
            let scheme = if header.is_some() { "" } else { "Bearer " };
            let value = http::secret(scheme, &http::secret_in(variable, "key_env")?)?;
            all.insert(header.clone().unwrap_or(AUTHORIZATION), value);
        }
        Ok(all)
    }
}

impl Connected {
    pub(super) fn placeholders(&self) -> Vec<&str> {
        self.endpoint.placeholders()
    }

    /// Builds the request. Arguments with no placeholder go in the query for GET and DELETE, or else in a
    /// JSON body.
    pub(super) fn request(
        &self,
        mut arguments: Map<String, Value>,
    ) -> Result<RequestBuilder, String> {
        let HttpTool { template, method, headers } = &self.endpoint;
        let mut url = template.fill(&arguments)?;
        let placeholders = self.placeholders();
        arguments.retain(|name, _| !placeholders.contains(&name.as_str()));
        let has_body = !matches!(*method, Method::GET | Method::DELETE);
        if !has_body {
            add_to_query(&mut url, &arguments)?;
        }
        let request =
            self.client.request(method.clone(), url).header(ACCEPT, "application/json, */*;q=0.5");
        let request = match has_body {
            true => request
                .header(CONTENT_TYPE, "application/json")
                .body(Value::from(arguments).to_string()),
            false => request,
        };
        // The operator's own `Accept` and `Content-Type` replace the two above.
        Ok(request.headers(headers.fixed.as_map().clone()))
    }
}

fn add_to_query(url: &mut Url, arguments: &Map<String, Value>) -> Result<(), String> {
    let fixed: Vec<_> = url.query_pairs().map(|(key, _)| key.to_lowercase()).collect();
    for (name, value) in arguments.iter().filter(|(_, value)| !value.is_null()) {
        if fixed.contains(&name.to_lowercase()) {
            return Err("an argument has the name of a parameter that the operator set".to_owned());
        }
        for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            let text = scalar(item).ok_or("an object cannot go in a URL's query")?;
            url.query_pairs_mut().append_pair(name, &text);
        }
    }
    Ok(())
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

impl Template {
    /// The URL can hold a key, so no message repeats it.
    fn parse(url: &str) -> Result<Self, Error> {
        let (mut blanks, mut rest) = (Vec::new(), url);
        while let Some((before, after)) = rest.split_once('{') {
            let (name, after) =
                after.split_once('}').ok_or_else(|| Error::new("`url` has a `{` with no `}`"))?;
            blanks.push((before.to_owned(), name.to_owned()));
            rest = after;
        }
        let is_past_host = |start: &str| {
            start
                .split_once("://")
                .is_some_and(|(_, rest)| rest.trim_start_matches('/').contains(['/', '?']))
        };
        if blanks.first().is_some_and(|(start, _)| !is_past_host(start)) {
            return Err(Error::new(
                "a `{name}` in `url` must come after the host, in the path or the query",
            ));
        }
        let sample: String =
            blanks.iter().flat_map(|(before, _)| [before, "x"]).chain([rest]).collect();
        let sample = http::parse_url(&sample).filter(|url| url.fragment().is_none());
        let sample = sample.ok_or_else(|| {
            Error::new("`url` must start with http:// or https://, and have no `#`")
        })?;
        Ok(Self { blanks, end: rest.to_owned(), sample })
    }

    fn fill(&self, arguments: &Map<String, Value>) -> Result<Url, String> {
        let mut text = String::new();
        for (before, name) in &self.blanks {
            text.push_str(before);
            let value = arguments.get(name).and_then(scalar);
            let value =
                value.ok_or_else(|| format!("`{name}` must be a string, a number or a boolean"))?;
            // Encoding these is not enough: servers and proxies often decode before they route.
            let leaves_segment = value.is_empty()
                || value.contains(['/', '\\', '%'])
                || value.contains(char::is_control);
            if leaves_segment && !text.contains('?') {
                return Err(format!(
                    "`{name}` goes in a path, so it cannot be empty or hold `/`, `\\`, `%` or a control character"
                ));
            }
            text.extend(utf8_percent_encode(&value, RESERVED));
        }
        text.push_str(&self.end);
        let is_dots = |segment: &str| matches!(segment.split("%3B").next(), Some("." | ".."));
        let climbs = text.split('?').take(1).flat_map(|path| path.split('/')).any(is_dots);
        let url =
            http::parse_url(&text).filter(|url| !climbs && url.origin() == self.sample.origin());
        url.ok_or_else(|| "a value in the path cannot be `.` or `..`".to_owned())
    }
}

pub(super) async fn send(request: RequestBuilder, limit: Size) -> Result<Value, BackendError> {
    let mut response =
        request.send().await.map_err(|error| match error.is_connect() || error.is_builder() {
            true => BackendError::unreachable("it"),
            false => BackendError::Unconfirmed("the connection was lost".to_owned()),
        })?;
    let status = response.status();
    if !status.is_success() {
        let cause = format!("it answered with HTTP {}", status.as_u16());
        return Err(match status.as_u16() {
            404 | 410 => BackendError::NotFound(cause),
            status => BackendError::of_status(status, cause),
        });
    }
    let body = http::body_within(&mut response, limit).await;
    let body = body.map_err(|_| BackendError::BadResult("its result was cut short".to_owned()))?;
    let body = body.ok_or_else(|| BackendError::BadResult(result_too_large(limit)))?;
    Ok(json_or_text(&encoding_rs::UTF_8.decode(&body).0))
}

pub(super) fn json_or_text(text: &str) -> Value {
    json::parse(text).unwrap_or_else(|_| if text.is_empty() { Value::Null } else { text.into() })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fill(template: &str, value: &str) -> Result<String, String> {
        let arguments = json!({"id": value, "empty": ""});
        Template::parse(template).unwrap().fill(arguments.as_object().unwrap()).map(String::from)
    }

    #[test]
    fn a_value_stays_within_its_blank() {
        let url = fill("http://shop.test/orders/{id}/lines?q={id}", "a b?c#d&e=@é").unwrap();
        let encoded = "a%20b%3Fc%23d%26e%3D%40%C3%A9";
        assert_eq!(url, format!("http://shop.test/orders/{encoded}/lines?q={encoded}"));
        assert_eq!(
            fill("http://shop.test/?q={id}{empty}", "../%").unwrap(),
            "http://shop.test/?q=..%2F%25"
        );
    }

    #[test]
    fn a_value_cannot_leave_its_segment() {
        for value in
            ["..", ".", "", "../admin", "a/b", "..\\admin", "%2e%2e", "..;", "a\r\nHost: b", ".\t."]
        {
            assert!(fill("http://shop.test/orders/{id}/lines", value).is_err(), "{value:?}");
        }
        assert!(fill("http://shop.test/orders/{id}{id}", ".").is_err());
        assert_eq!(fill("http://shop.test/{id}", "v1..2").unwrap(), "http://shop.test/v1..2");
    }

    #[test]
    fn a_blank_cannot_choose_the_host() {
        for template in [
            "{id}",
            "http://{id}/x",
            "http://shop.test{id}",
            "http://shop.test:{id}/",
            "http:///{id}",
            "{id}://shop.test/",
        ] {
            assert!(
                Template::parse(template).unwrap_err().to_string().contains("after the host"),
                "{template}"
            );
        }
    }
}
