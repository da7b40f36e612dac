//! Reads a response's whole body, up to a limit.

use std::io::Read;

use base::limits;
use bytes::Bytes;
use http::{Response, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body;
use tower::BoxError;

use super::root_cause;

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the answer is larger than the limit of {} MiB", limits::TEXT_BYTES >> 20)]
    TooLarge,
    #[error("{0}")]
    Broken(String),
}

/// The body, decompressed if the server has compressed it.
pub async fn read_body<B>(response: Response<B>) -> Result<Vec<u8>, BodyError>
where
    B: Body<Data = Bytes, Error: Into<BoxError>>,
{
    const LIMIT: u64 = limits::TEXT_BYTES as u64;
    if response.body().size_hint().lower() > LIMIT {
        return Err(BodyError::TooLarge);
    }
    let is_compressed =
        response.headers().get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip");
    let bytes = match Limited::new(response.into_body(), limits::TEXT_BYTES).collect().await {
        Ok(collected) => collected.to_bytes(),
        Err(error) if error.is::<LengthLimitError>() => return Err(BodyError::TooLarge),
        Err(error) => return Err(BodyError::Broken(root_cause(&*error))),
    };
    if !is_compressed {
        return Ok(bytes.into());
    }
    let mut plain = Vec::new();
    match flate2::read::GzDecoder::new(&*bytes).take(LIMIT + 1).read_to_end(&mut plain) {
        Ok(length) if length > limits::TEXT_BYTES => Err(BodyError::TooLarge),
        Ok(_) => Ok(plain),
        Err(error) => Err(BodyError::Broken(error.to_string())),
    }
}
