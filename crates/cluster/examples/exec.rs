//! Runs a command in a Pod, to show that kube's WebSockets work over our own service. tests/pods runs it.
//!
//! Usage: exec CONNECTION-OPTIONS-AS-JSON NAMESPACE POD COMMAND...

use std::io::Read;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use base::environment::Environment;
use base::masking::Secrets;
use cluster::transport::{self, Network, Tcp};
use cluster::{Access, Writer};
use kube::api::AttachParams;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [options, namespace, pod, command @ ..] = arguments.as_slice() else { bail!("too few arguments") };
    let connection = serde_json::from_str(options)?;
    let network: Arc<dyn Network> = Arc::new(Tcp);
    let access = Access {
        connection: &connection,
        environment: &Environment::default(),
        cache: None,
        network: &network,
    };
    let secrets = Secrets::new(false);
    let mut input = Vec::new();
    std::io::stdin().read_to_end(&mut input)?;

    transport::run(&Tcp, async {
        let writer = Writer::connect(access, &secrets).await?;
        let params = AttachParams::default().stdin(true).stderr(false);
        let mut process = writer.exec(namespace, pod, command, &params).await?;
        let status = process.take_status().context("it has no status")?;
        // Dropping the input would close the whole connection where the server is older than Kubernetes 1.30.
        let mut stdin = process.stdin().context("it has no input")?;
        stdin.write_all(&input).await?;
        let mut output = String::new();
        process.stdout().context("it has no output")?.read_to_string(&mut output).await?;
        let status = status.await.context("the connection broke before the command ended")?;
        println!("{}", serde_json::json!({"stdout": output, "status": status}));
        Ok(())
    })
}
