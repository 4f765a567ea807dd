//! The TLS settings of HTTP clients, and the trust store.

use std::path::PathBuf;
use std::sync::Arc;

use cordis_os::Environment;
use parking_lot::Mutex;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use rustls_native_certs::load_certs_from_paths;

pub(crate) fn client_config(environment: &Environment) -> ClientConfig {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let trust =
        TrustStore { provider: Arc::clone(&provider), environment: environment.clone(), loaded: Mutex::default() };
    ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("the provider supports the default versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(trust))
        .with_no_client_auth()
}

/// Reads the trusted authorities when the first certificate is met, so that plain HTTP neither pays for that nor fails
/// on a machine that has none. Reads them again before it rejects a certificate: an authority may have been added, or
/// the last reading may have been incomplete for lack of descriptors.
struct TrustStore {
    provider: Arc<CryptoProvider>,
    environment: Environment,
    loaded: Mutex<Option<Arc<dyn ServerCertVerifier>>>,
}

impl TrustStore {
    fn load(&self) -> Result<Arc<dyn ServerCertVerifier>, Error> {
        let provider = Arc::clone(&self.provider);
        let variable = |name| self.environment.var(name).filter(|value| !value.is_empty());
        let resolve = |path: PathBuf| self.environment.folder().join(path);
        let file = variable("SSL_CERT_FILE").map(|file| resolve(file.into()));
        let folders: Vec<_> =
            variable("SSL_CERT_DIR").into_iter().flat_map(std::env::split_paths).map(resolve).collect();
        // macOS has its keychain, and its programs do not follow these variables.
        if cfg!(target_os = "macos") || (file.is_none() && folders.is_empty()) {
            return Ok(Arc::new(rustls_platform_verifier::Verifier::new(provider)?));
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(load_certs_from_paths(file.as_deref(), None).certs);
        for folder in &folders {
            roots.add_parsable_certificates(load_certs_from_paths(None, Some(folder)).certs);
        }
        match WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build() {
            Ok(verifier) => Ok(verifier),
            Err(_) => Err(Error::General("no certificate can be read from SSL_CERT_FILE or SSL_CERT_DIR".into())),
        }
    }
}

/// Leaves out the environment, which holds secrets.
impl std::fmt::Debug for TrustStore {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("TrustStore")
    }
}

impl ServerCertVerifier for TrustStore {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let loaded = self.loaded.lock().clone();
        if let Some(verifier) = loaded
            && let Ok(verified) = verifier.verify_server_cert(certificate, chain, name, ocsp, now)
        {
            return Ok(verified);
        }
        let verifier = self.load()?;
        *self.loaded.lock() = Some(Arc::clone(&verifier));
        verifier.verify_server_cert(certificate, chain, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
