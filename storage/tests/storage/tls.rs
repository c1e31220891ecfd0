//! Reading over TLS, from servers with their own certificate authority.

use std::fs;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

use crate::credentials::write_profile;
use crate::script::{DATA, Script, assert_says, in_own_process, open, read, refusal};

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn server(authority: &CertifiedIssuer<KeyPair>, host: &str) -> Script {
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new([host.into()]).unwrap().signed_by(&key, authority);
    #[allow(deprecated, reason = "infeed itself uses this provider")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![certificate.unwrap().into()],
            PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
        );
    Script::start_with(Some(config.unwrap().into()), |it| it.serve(DATA))
}

#[test]
fn only_the_authority_in_ssl_cert_file_is_trusted() {
    in_own_process(&[("SSL_CERT_FILE", "ours.pem")], |home| {
        let ours = authority("ours");
        fs::write(home.join("ours.pem"), ours.pem()).unwrap();
        let trusted = server(&ours, "127.0.0.1");
        write_profile(home, &trusted, Some(1));
        for url in [&*trusted.url("/a"), "s3://bucket/a"] {
            assert_eq!(read(&open(url).unwrap()).unwrap(), DATA);
        }
        for (server, cause) in [
            (server(&authority("theirs"), "127.0.0.1"), "UnknownIssuer"),
            (server(&ours, "other.test"), "not valid for name"),
        ] {
            assert_says(refusal(&server.url("/a")), &["not trusted", cause, "SSL_CERT_FILE"]);
            assert!(server.requests().is_empty());
        }
    });
}
