use super::*;

#[test]
fn a_login_with_a_secret_needs_each_field_right_and_no_other() {
    for product in Product::ALL {
        let Some((fields, as_basic)) = secret_login(product) else { continue };
        let client = Client::anonymous(product);
        for index in 0..fields.len() {
            let (mut spoilt, mut short) = (fields.clone(), fields.clone());
            spoilt[index].1.push('x');
            short.remove(index);
            for wrong in [spoilt, short] {
                assert!(client.log_in_with_secret(&wrong, as_basic).status.is_client_error(), "{product:?} {wrong:?}");
            }
        }
        let long = [fields.clone(), pairs(&[("colour", "red")])].concat();
        assert!(client.log_in_with_secret(&long, as_basic).status.is_client_error(), "{product:?}");
        assert!(client.log_in_with_secret(&fields, !as_basic).status.is_client_error(), "{product:?}");
        assert_eq!(client.log_in_with_secret(&fields, as_basic).status, 200, "{product:?}");
        assert_eq!(client.saas.refusals().len(), fields.len() * 2 + 2, "{product:?}");
    }
}

fn client_claims(product: Product, id: &str) -> Value {
    let (now, aud) = (NOW.as_second(), format!("{ORIGIN}{}", product.token_path().unwrap()));
    json!({"iss": CLIENT_ID, "sub": CLIENT_ID, "aud": aud, "jti": id, "nbf": now, "exp": now + 600})
}

#[test]
fn an_assertion_needs_each_claim_and_header_right() {
    let x5t = hash(&digest::SHA1_FOR_LEGACY_USE_ONLY, pem::parse(certificate_pem()).unwrap().contents());
    let (now, keyed) = (NOW.as_second(), json!({"alg": "RS256", "kid": KEY_ID}));
    for (product, header, claims) in [
        (Product::Entra, json!({"alg": "RS256", "x5t": x5t}), client_claims(Product::Entra, "a")),
        (Product::Okta, keyed.clone(), client_claims(Product::Okta, "a")),
        (Product::GoogleWorkspace, keyed, google_claims()),
        (Product::GitHub, json!({"alg": "RS256"}), json!({"iss": APP_ID, "iat": now - 60, "exp": now + 600})),
    ] {
        let client = Client::anonymous(product);
        let spoilt = |object: &Value| -> Vec<Value> {
            let spoil = |(name, value): (&String, &Value)| {
                let mut object = object.clone();
                object[name] = value.as_i64().map_or(json!("wrong"), |seconds| json!(seconds + 3600));
                object
            };
            object.as_object().unwrap().iter().filter(|(name, _)| *name != "jti").map(spoil).collect()
        };
        let mut wrong: Vec<_> = spoilt(&claims).iter().map(|claims| sign(&header, claims)).collect();
        wrong.extend(spoilt(&header).iter().map(|header| sign(header, &claims)));
        let (right, other) = (sign(&header, &claims), sign(&header, &json!({})));
        wrong.push(format!("{}.{}", right.rsplit_once('.').unwrap().0, other.rsplit_once('.').unwrap().1));
        for (index, jwt) in wrong.iter().enumerate() {
            assert!(client.assert(jwt).status.is_client_error(), "{product:?} {index}");
        }
        assert!(client.assert(&right).status.is_success(), "{product:?} {:?}", client.saas.refusals().last());
    }
}

#[test]
fn okta_binds_a_token_to_the_key_of_a_proof_that_answers_its_nonce() {
    let client = Client::anonymous(Product::Okta);
    client.saas.require_dpop(true);
    let key: Value = serde_json::from_str(&private_key_jwk()).unwrap();
    let proof = |id: &str, method: &str, path: &str, claim: &str, value: &str| {
        let header = json!({"typ": "dpop+jwt", "alg": "RS256", "jwk": {"kty": "RSA", "n": key["n"], "e": key["e"]}});
        let url = format!("{ORIGIN}{path}");
        sign(&header, &json!({"jti": id, "htm": method, "htu": url, "iat": NOW.as_second(), claim: value}))
    };
    let assertion = |id| sign(&json!({"alg": "RS256"}), &client_claims(Product::Okta, id));
    let log_in = |id, proof_id, nonce: &str| {
        client.assert_with(&assertion(id), &[("dpop", &proof(proof_id, "POST", "/oauth2/v1/token", "nonce", nonce))])
    };
    let nonce = header(&log_in("a", "1", ""), "dpop-nonce").unwrap();
    assert!(client.saas.refusals().is_empty());
    assert_eq!(body(&client.assert(&assertion("b")))["error"], "invalid_dpop_proof");
    assert_eq!(body(&log_in("a", "2", &nonce))["error"], "invalid_client");
    let token = body(&log_in("c", "3", &nonce))["access_token"].as_str().unwrap().to_owned();
    let ath = hash(&digest::SHA256, token.as_bytes());
    for (scheme, id, path, ath, status) in [
        ("DPoP", "4", "/api/v1/logs", ath.as_str(), 200),
        ("DPoP", "4", "/api/v1/logs", &ath, 400),
        ("DPoP", "5", "/api/v1/logs?limit=1", &ath, 400),
        ("DPoP", "6", "/api/v1/logs", "wrong", 400),
        ("Bearer", "7", "/api/v1/logs", &ath, 401),
    ] {
        let (authorization, proof) = (format!("{scheme} {token}"), proof(id, "GET", path, "ath", ath));
        let headers = [("authorization", authorization.as_str()), ("dpop", &proof)];
        assert_eq!(client.send("GET", "/api/v1/logs?limit=1", &headers, String::new()).status, status, "{id}");
    }
}

#[test]
fn duo_accepts_known_signatures_while_their_date_is_fresh() {
    let version_5 = "0d0054347d37780bab4bd484c2d0c83f86b61b18a9227da6755b809dfde95e3f\
        b5f47893d3a64888f6a320594e97d225ffa80d588c638861f8c293eae9492039";
    let url = "/admin/v2/logs/authentication?sort=ts:asc&limit=1000&maxtime=1767225600000&mintime=1767222000000\
        &next_offset=1767222000123,tx-1";
    for signature in ["0164b476c0c8bac8885e32595cc116e7a315f017", version_5] {
        let (client, authorization) = (Client::anonymous(Product::Duo), basic(INTEGRATION_KEY, signature));
        let send =
            |url| client.send("GET", url, &[("date", DUO_DATE), ("authorization", &authorization)], String::new());
        // The signature passes, and only the made-up offset is refused.
        assert_eq!(body(&send(url))["message"], "invalid `next_offset`");
        assert_eq!(body(&send(&url[..url.len() - 1]))["code"], 40103);
        client.clock.advance(SignedDuration::from_mins(6));
        assert_eq!(body(&send(url))["code"], 40105);
    }
}

#[test]
fn an_expired_token_is_refused_but_is_no_mistake() {
    let client = Client::new(Product::Box);
    client.clock.advance(SignedDuration::from_hours(1));
    assert_eq!(client.get("/2.0/events").status, 401);
    assert!(client.saas.refusals().is_empty());
    for product in Product::ALL {
        assert_eq!(Client::anonymous(product).send("GET", "/", &[], String::new()).status, 401, "{product:?}");
    }
}
