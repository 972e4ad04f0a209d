//! The body of a response, whose start can be looked at before it is streamed.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use reqwest::Response;
use tokio::time::timeout;

const PEEK_BYTES: usize = 64 << 10;
const PEEK_TIMEOUT: Duration = Duration::from_secs(2);

type Chunk = reqwest::Result<Option<Bytes>>;

pub struct Body {
    pub response: Response,
    peeked: VecDeque<Chunk>,
}

impl Body {
    pub fn new(response: Response) -> Self {
        Self { response, peeked: VecDeque::new() }
    }

    /// Returns all of a body that is short and prompt, else its start. [`Self::chunk`] gives it
    /// again.
    pub async fn peek(&mut self) -> Vec<u8> {
        let mut start = Vec::new();
        let read = async {
            let mut has_more = true;
            while has_more && start.len() < PEEK_BYTES {
                let chunk = self.response.chunk().await;
                match &chunk {
                    Ok(Some(bytes)) => start.extend_from_slice(bytes),
                    Ok(None) | Err(_) => has_more = false,
                }
                self.peeked.push_back(chunk);
            }
        };
        _ = timeout(PEEK_TIMEOUT, read).await;
        start
    }

    pub async fn chunk(&mut self) -> Chunk {
        match self.peeked.pop_front() {
            Some(chunk) => chunk,
            None => self.response.chunk().await,
        }
    }
}
