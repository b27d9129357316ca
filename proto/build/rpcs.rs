//! Writes what `src/rpc.rs` includes: all that follows from an RPC's declaration.

use heck::ToUpperCamelCase;
use prost_types::{DescriptorProto, FileDescriptorSet, MethodDescriptorProto};

const APPLICATION_SERVICES: [&str; 3] = ["QueueService", "NotificationService", "CatalogService"];
/// Its calls do not reach the engine.
const CLUSTER_SERVICE: &str = "ClusterService";

/// By message, oneof and field. A call and its reply are moved many times, at the size of the largest variant.
pub const BOXED: [[&str; 3]; 7] = [
    ["Call", "command", "change_queue"],
    ["Reply", "kind", "get"],
    ["Reply", "kind", "explain"],
    ["Reply", "kind", "list_queues"],
    ["Task", "kind", "call"],
    ["Task", "kind", "query"],
    ["Outcome", "kind", "cluster"],
];

fn is_boxed(holder: &str, variant: &str) -> bool {
    BOXED.iter().any(|[it, _, field]| *it == holder && field.to_upper_camel_case() == variant)
}

struct Protos<'a>(&'a FileDescriptorSet);

struct Rpc<'a> {
    service: &'a str,
    method: &'a MethodDescriptorProto,
    has_request_id: bool,
    /// The variants that hold its request and its response.
    command: Option<String>,
    query: Option<String>,
    reply: Option<String>,
}

fn path_of(type_name: &str) -> String {
    type_name.replace(".inorder.", "crate::").replace('.', "::")
}

impl<'a> Protos<'a> {
    fn message(&self, full_name: &str) -> &'a DescriptorProto {
        let (package, name) = full_name[1..].rsplit_once('.').expect("a full name");
        let files = self.0.file.iter().filter(|file| file.package() == package);
        files.flat_map(|file| &file.message_type).find(|it| it.name() == name).expect(full_name)
    }

    fn variant(&self, holder: &str, type_name: &str) -> Option<String> {
        let fields = &self.message(&format!(".inorder.internal.v1.{holder}")).field;
        Some(fields.iter().find(|it| it.type_name() == type_name)?.name().to_upper_camel_case())
    }

    fn rpc(&self, service: &'a str, method: &'a MethodDescriptorProto) -> Rpc<'a> {
        let request = self.message(method.input_type());
        Rpc {
            service,
            method,
            has_request_id: request.field.iter().any(|field| field.name() == "request_id"),
            command: self.variant("Call", method.input_type()),
            query: self.variant("Query", method.input_type()),
            reply: self.variant("Reply", method.output_type()),
        }
    }
}

impl Rpc<'_> {
    fn types(&self) -> [String; 2] {
        [self.method.input_type(), self.method.output_type()].map(path_of)
    }

    fn described(&self) -> String {
        let ([request, response], service, name) = (self.types(), self.service, self.method.name());
        let id = if self.has_request_id { "Some(&mut self.request_id)" } else { "None" };
        format!(
            "impl Rpc for {request} {{
                type Response = {response};
                const METHOD: &str = \"{name}\";
                const PATH: &str = \"/inorder.v1.{service}/{name}\";
                fn request_id_mut(&mut self) -> Option<&mut String> {{ {id} }}
            }}\n"
        )
    }

    fn routed(&self) -> String {
        let missing = |place| panic!("command.proto lacks {} in {place}", self.method.name());
        let command = self.command.as_ref().map(|it| {
            let request = if is_boxed("Call", it) { "Box::new(self)" } else { "self" };
            format!("Ask::Call(Command::{it}({request}))")
        });
        let query = self.query.as_ref().map(|it| format!("Ask::Query(query::Kind::{it}(self))"));
        let ask = match (command, query) {
            (Some(command), Some(query)) => {
                format!("if self.dry_run {{ {query} }} else {{ {command} }}")
            }
            (command, query) => command.or(query).unwrap_or_else(|| missing("Call or Query")),
        };
        let ([request, response], reply) =
            (self.types(), self.reply.clone().unwrap_or_else(|| missing("Reply")));
        let unboxed = if is_boxed("Reply", &reply) { "*it" } else { "it" };
        format!(
            "impl EngineRpc for {request} {{
                fn into_ask(self) -> Ask {{ {ask} }}
                fn response(reply: reply::Kind) -> Option<{response}> {{
                    if let reply::Kind::{reply}(it) = reply {{ Some({unboxed}) }} else {{ None }}
                }}
            }}\n"
        )
    }
}

pub fn generate(files: &FileDescriptorSet) -> String {
    let (protos, mut code, mut all) = (Protos(files), String::new(), Vec::new());
    let mut methods = String::new();
    let public = files.file.iter().filter(|file| file.package() == "inorder.v1");
    for service in public.flat_map(|file| &file.service) {
        let (name, unary) =
            (service.name(), service.method.iter().filter(|it| !it.server_streaming()));
        let rpcs: Vec<_> = unary.map(|method| protos.rpc(name, method)).collect();
        code.extend(rpcs.iter().map(Rpc::described));
        if name != CLUSTER_SERVICE {
            code.extend(rpcs.iter().map(Rpc::routed));
            methods.extend(rpcs.iter().map(|rpc| format!("Method::of::<{}>(),", rpc.types()[0])));
        }
        all.extend(rpcs);
    }
    let with_id = all.iter().filter(|rpc| rpc.has_request_id).flat_map(|rpc| &rpc.command);
    let ids: String = with_id.map(|it| format!("Self::{it}(it) => &it.request_id,")).collect();
    let open = all.iter().filter(|rpc| APPLICATION_SERVICES.contains(&rpc.service));
    let pattern = |variant| format!("| Self::{variant}(_)");
    let commands: String = open.clone().flat_map(|rpc| &rpc.command).map(pattern).collect();
    let queries: String = open.flat_map(|rpc| &rpc.query).map(pattern).collect();
    code + &format!(
        "pub static ENGINE_METHODS: &[Method] = &[{methods}];
        impl Command {{
            /// Empty if it has none.
            pub fn request_id(&self) -> &str {{ match self {{ {ids} _ => \"\" }} }}
            /// As against an administrator's.
            pub fn is_for_applications(&self) -> bool {{ matches!(self, Self::Withdraw(_) {commands}) }}
        }}
        impl query::Kind {{
            pub fn is_for_applications(&self) -> bool {{ matches!(self, {queries}) }}
        }}"
    )
}
