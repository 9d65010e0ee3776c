//! The HTTP client for conda-forge. rattler itself tries a broken download again, and no refused one.

use std::{pin::Pin, time::Duration};

use anyhow::Result;
use http::{Extensions, StatusCode};
use reqwest::{Client, Request, Response};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Next};

use crate::sys::limits;

const PAUSES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];

type Answer<'a> = Pin<Box<dyn Future<Output = reqwest_middleware::Result<Response>> + Send + 'a>>;

pub(super) fn new() -> Result<ClientWithMiddleware> {
    let agent = concat!("kernel-matrix/", env!("CARGO_PKG_VERSION"));
    let client = Client::builder().user_agent(agent).read_timeout(limits::silence()).build()?;
    Ok(ClientBuilder::new(client).with(while_busy).build())
}

/// Repeats a request that the server was too busy for or hung up on, or one for an index that it
/// left unanswered. A host that cannot be reached is not waited for.
fn while_busy<'a>(request: Request, extensions: &'a mut Extensions, next: Next<'a>) -> Answer<'a> {
    Box::pin(async move {
        let is_package =
            [".conda", ".tar.bz2"].iter().any(|end| request.url().path().ends_with(end));
        for pause in PAUSES {
            let Some(copy) = request.try_clone() else { break };
            let answer = next.clone().run(copy, extensions).await;
            let may_pass = match answer.as_ref().map(Response::status) {
                Ok(status) => status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS,
                Err(error) if error.is_timeout() => !is_package,
                Err(error) => error.is_request() && !error.is_connect(),
            };
            if !may_pass {
                return answer;
            }
            tokio::time::sleep(pause).await;
        }
        next.run(request, extensions).await
    })
}
