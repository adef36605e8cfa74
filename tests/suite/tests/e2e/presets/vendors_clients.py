"""Compares recorded requests with what each vendor's own client makes. It sends nothing."""

import json
import sys
from pathlib import Path
from urllib.parse import parse_qsl

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from duo_client import client as duo
from google.oauth2 import service_account
from msal.oauth2cli.assertion import JwtAssertionCreator
from okta.dpop import DPoPProofGenerator
from okta.jwt import JWT as OktaJwt

GIVEN = json.loads(Path(sys.argv[1]).read_text())
CERTIFICATE = x509.load_pem_x509_certificate(GIVEN["certificate"].encode())
# The tests live by a clock of their own.
TIMELESS = {"verify_exp": False, "verify_nbf": False, "verify_iat": False, "verify_aud": False}
FRESH = {"iat", "exp", "nbf", "jti"}


def url_of(request):
    return f"http://{request['headers']['host']}{request['path']}"


def field(request, name):
    return dict(parse_qsl(request["body"])).get(name)


def assert_alike(ours, theirs, key):
    """Ours verifies, and has all that theirs has. Only times and single-use ids differ."""
    header, their_header = jwt.get_unverified_header(ours), jwt.get_unverified_header(theirs)
    claims = jwt.decode(ours, key, [header["alg"]], TIMELESS)
    their_claims = jwt.decode(theirs, options={"verify_signature": False})
    assert their_claims.keys() <= claims.keys(), (claims, their_claims)
    for name in (claims.keys() | their_claims.keys()) - FRESH:
        assert claims.get(name) == their_claims.get(name), (name, claims, their_claims)
    # A proof's key is each client's own choice.
    for name in their_header.keys() - ({"jwk", "alg"} if "jwk" in header else set()):
        assert header[name] == their_header[name].rstrip("="), (name, header, their_header)
    return 1


def check_duo(request):
    headers, params = request["headers"], duo.normalize_params(dict(request["query"]))
    keys = GIVEN["integration_key"], GIVEN["secret_key"]
    theirs = duo.sign(*keys, "GET", headers["host"], request["path"], headers["date"], 5, params, body="")
    assert headers["authorization"] == theirs, request
    return 1


def check_google(request):
    if not (ours := field(request, "assertion")):
        return 0
    scopes = ["https://www.googleapis.com/auth/admin.reports.audit.readonly"]
    info, subject = json.loads(GIVEN["key_file"]), GIVEN["subject"]
    account = service_account.Credentials.from_service_account_info(info, scopes=scopes, subject=subject)
    message, signature = ours.rsplit(".", 1)
    assert account.sign_bytes(message.encode()) == jwt.utils.base64url_decode(signature)
    return assert_alike(ours, account._make_authorization_grant_assertion(), CERTIFICATE.public_key())


def check_microsoft(request):
    if not (ours := field(request, "client_assertion")):
        return 0
    sha1, sha256 = (CERTIFICATE.fingerprint(kind).hex() for kind in (hashes.SHA1(), hashes.SHA256()))
    creator = JwtAssertionCreator(GIVEN["private_key"], "RS256", sha1_thumbprint=sha1, sha256_thumbprint=sha256)
    theirs = creator.create_normal_assertion(url_of(request), GIVEN["client_id"])
    return assert_alike(ours, theirs, CERTIFICATE.public_key())


def check_okta(request):
    headers = request["headers"]
    if ours := field(request, "client_assertion"):
        theirs = OktaJwt.create_token(f"http://{headers['host']}", GIVEN["client_id"], json.loads(GIVEN["jwk"]))
        assert_alike(ours, theirs, CERTIFICATE.public_key())
    token = headers.get("authorization", "").removeprefix("DPoP ") or None
    nonce = jwt.decode(headers["dpop"], options={"verify_signature": False}).get("nonce")
    theirs = PROVER.generate_proof_jwt(request["method"], url_of(request) + "?any=query", token, nonce)
    return assert_alike(headers["dpop"], theirs, jwt.PyJWK(jwt.get_unverified_header(headers["dpop"])["jwk"]).key)


PROVER = DPoPProofGenerator({})
CHECKS = {"duo": check_duo, "google": check_google, "microsoft": check_microsoft, "okta": check_okta}
for vendor, check in CHECKS.items():
    print(vendor, sum(map(check, GIVEN[vendor])))
