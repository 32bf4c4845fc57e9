//! The agent's options for Kubernetes.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::agent::kubernetes::Options;

#[derive(clap::Args)]
#[command(next_help_heading = "Kubernetes")]
pub struct KubernetesArguments {
    /// Label samples with their pods, from a watch on the pods of this node
    #[arg(long, value_name = "NAME", value_parser = node_name)]
    kubernetes_node: Option<String>,
    /// Reach the API server as this file says [default: as the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Copy this label of each pod, as label_KEY; may be repeated
    #[arg(long, value_name = "KEY", value_parser = label_key)]
    pod_label: Vec<String>,
}

impl KubernetesArguments {
    pub fn into_options(self) -> Result<Option<Options>> {
        let Self { kubernetes_node, kubeconfig, pod_label: pod_labels } = self;
        ensure!(
            kubernetes_node.is_some() || (kubeconfig.is_none() && pod_labels.is_empty()),
            "--kubeconfig and --pod-label need --kubernetes-node NAME"
        );
        Ok(kubernetes_node.map(|node| Options { node, kubeconfig, pod_labels }))
    }
}

/// Anything else would match no pod, or change the meaning of the selector that it goes into.
fn node_name(text: &str) -> Result<String> {
    let is_allowed = |c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.');
    ensure!(
        (1..=253).contains(&text.len()) && text.chars().all(is_allowed),
        "a node's name is 1 to 253 lower-case letters, digits, dashes and dots"
    );
    Ok(text.to_owned())
}

fn label_key(text: &str) -> Result<String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    ensure!(
        !text.is_empty() && text.chars().all(is_allowed),
        "expected the key of one label, such as app.kubernetes.io/version"
    );
    Ok(text.to_owned())
}
