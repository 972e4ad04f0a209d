//! Collects the responses to a batch, which go out as one array.

use rmcp::model::RequestId;
use serde_json::Value;

/// The batches that still wait for a response.
#[derive(Default)]
pub struct Batches(Vec<Batch>);

#[derive(Default)]
pub struct Batch {
    pub awaited: Vec<RequestId>,
    pub responses: Vec<Value>,
}

impl Batches {
    /// Gives the reply at once if there is one and nothing to wait for.
    pub fn add(&mut self, batch: Batch) -> Option<Value> {
        if batch.awaited.is_empty() {
            return (!batch.responses.is_empty()).then(|| batch.responses.into());
        }
        self.0.push(batch);
        None
    }

    pub fn awaits(&self, id: &RequestId) -> bool {
        self.0.iter().any(|batch| batch.awaited.contains(id))
    }

    /// Gives the reply if this request was its batch's last. A cancelled one has no response.
    pub fn settle(&mut self, id: &RequestId, response: Option<Value>) -> Option<Value> {
        let place = self.0.iter().position(|batch| batch.awaited.contains(id))?;
        let mut batch = self.0.remove(place);
        batch.awaited.retain(|awaited| awaited != id);
        batch.responses.extend(response);
        self.add(batch)
    }
}
