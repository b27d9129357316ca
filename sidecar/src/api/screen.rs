//! Looks through a request's bytes before they are decoded, for what decoding would hide or inflate.
//!
//! Protobuf drops a field that this release does not know, and an operator's call would then do
//! something else than was asked: a new kind of step would become a worker's step. Workers' calls may
//! have such fields, since a newer client must work with an older sidecar.
//!
//! An empty item takes two bytes on the wire and a hundred times that decoded, so items are counted first.

use std::collections::BTreeMap;

use inorder_doors::DESCRIPTORS;
use inorder_proto::features::UPGRADE_PENDING;
use inorder_proto::internal::v1::Refusal;
use inorder_proto::limits::{
    GRANT_NAMES_MAX, GRANTS_MAX, REQUEST_ITEMS_MAX, STEPS_MAX, WORKFLOWS_MAX,
};
use inorder_proto::rpc::Method;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use tonic::Code;

use crate::reporting::refusals;

/// A smaller request decodes to little, whatever it holds.
const SMALL_BYTES: usize = 64 << 10;

pub struct Screen {
    request: MessageDescriptor,
    refuses_unknown_fields: bool,
    /// Of each repeated field, wherever it occurs.
    items: BTreeMap<(String, u32), usize>,
}

impl Screen {
    /// `None` if a request of this size needs no look.
    pub fn of(&Method { name, path, .. }: &Method, length: usize) -> Option<Self> {
        let refuses_unknown_fields = path.starts_with("/inorder.v1.AdminService/")
            || ["Cancel", "ChangeQueue", "Find"].contains(&name);
        if !refuses_unknown_fields && length <= SMALL_BYTES {
            return None;
        }
        let request = DESCRIPTORS.get_message_by_name(&format!("inorder.v1.{name}Request"))?;
        Some(Self { request, refuses_unknown_fields, items: BTreeMap::new() })
    }

    pub fn check(mut self, request: &[u8]) -> Result<(), Refusal> {
        self.walk(&self.request.clone(), request)
    }

    /// What is malformed is left to the service, which stops decoding at the same place.
    fn walk(&mut self, message: &MessageDescriptor, mut bytes: &[u8]) -> Result<(), Refusal> {
        while let Some((number, value)) = next_field(&mut bytes) {
            let Some(field) = message.get_field(number) else {
                if self.refuses_unknown_fields {
                    return Err(unknown(message, number));
                }
                continue;
            };
            if field.is_list() {
                // Each number in a packed list ends with a byte that lacks the high bit.
                let numbers = || value.iter().filter(|byte| **byte < 0x80).count();
                self.count(&field, if field.is_packed() { numbers().max(1) } else { 1 })?;
            }
            if let Kind::Message(inner) = field.kind()
                && !field.is_map()
            {
                self.walk(&inner, value)?;
            }
        }
        Ok(())
    }

    fn count(&mut self, field: &FieldDescriptor, more: usize) -> Result<(), Refusal> {
        let parent = field.parent_message();
        let max = match parent.name() {
            "Workflow" | "QueueDefinition" | "Parallel" | "Step" | "Filter" | "Condition" => {
                WORKFLOWS_MAX * STEPS_MAX
            }
            "AccessGrant" => GRANTS_MAX * GRANT_NAMES_MAX,
            _ => REQUEST_ITEMS_MAX,
        };
        let count = self.items.entry((parent.name().to_owned(), field.number())).or_default();
        *count += more;
        if *count <= max {
            return Ok(());
        }
        let message = format!(
            "the number of {} in the request is over the limit of {max}; use fewer",
            field.name()
        );
        Err(Refusal::new(Code::InvalidArgument, "LIMIT_EXCEEDED", message))
    }
}

/// Its number, and its contents if it has a length.
fn next_field<'b>(bytes: &mut &'b [u8]) -> Option<(u32, &'b [u8])> {
    if bytes.is_empty() {
        return None;
    }
    let (number, wire_type) = decode_key(bytes).ok()?;
    if wire_type != WireType::LengthDelimited {
        skip_field(wire_type, number, bytes, DecodeContext::default()).ok()?;
        return Some((number, &[]));
    }
    let length = usize::try_from(decode_varint(bytes).ok()?).ok()?;
    Some((number, bytes.split_off(..length)?))
}

fn unknown(message: &MessageDescriptor, number: u32) -> Refusal {
    let (version, name) = (env!("CARGO_PKG_VERSION"), message.name());
    let text = format!(
        "this replica runs inorder {version}, which does not know the field number {number} of {name}; \
         upgrade the replicas first"
    );
    refusals::precondition(UPGRADE_PENDING, text)
}

#[cfg(test)]
mod tests {
    use inorder_proto::rpc::ENGINE_METHODS;
    use inorder_proto::v1::repair_request::Target;
    use inorder_proto::v1::{CommitRequest, Ids, Message, RepairRequest, SendBatch};

    use super::*;

    fn screened(path: &str, request: &[u8]) -> Result<(), String> {
        let method = ENGINE_METHODS.iter().find(|method| method.path == path).unwrap();
        let screen = Screen::of(method, usize::MAX).unwrap();
        screen.check(request).map_err(|refusal| refusal.message)
    }

    #[test]
    fn items_are_counted_across_a_request_before_any_is_built() {
        use prost::Message as _;
        let commit = |each| {
            let batch =
                SendBatch { messages: vec![Message::default(); each], ..Default::default() };
            let request = CommitRequest { sends: vec![batch; 2], ..Default::default() };
            screened("/inorder.v1.QueueService/Commit", &request.encode_to_vec())
        };
        let repair = |count| {
            let target = Some(Target::Listed(Ids { ids: vec![u64::MAX; count] }));
            let request = RepairRequest { target, ..Default::default() };
            screened("/inorder.v1.AdminService/Repair", &request.encode_to_vec())
        };
        assert_eq!((commit(500), repair(1000)), (Ok(()), Ok(())));
        assert!(commit(501).unwrap_err().contains("number of messages"));
        assert!(repair(1001).unwrap_err().contains("number of ids"));
        let empty_messages = [0x12, 0].repeat(2_000_000);
        assert!(screened("/inorder.v1.QueueService/Send", &empty_messages).is_err());
    }

    #[test]
    fn only_an_operators_call_is_refused_for_a_field_of_a_later_release() {
        let field_99 = [0x98, 0x06, 1];
        assert_eq!(screened("/inorder.v1.QueueService/Send", &field_99), Ok(()));
        assert!(screened("/inorder.v1.QueueService/Cancel", &field_99).unwrap_err().contains("99"));
    }
}
