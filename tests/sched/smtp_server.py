"""An SMTP server on loopback that saves each message as mail-N, and refuses recipients named nobody.

Usage: PORT plain|starttls|tls
"""

import os
import ssl
import sys
import threading

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult


class Saver:
    count = 0

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.count += 1
        with open("mail.new", "wb") as file:
            file.write(f"Envelope: {' '.join(envelope.rcpt_tos)}\r\nGreeting: {session.host_name}\r\n".encode())
            file.write(envelope.content)
        os.rename("mail.new", f"mail-{self.count}")
        return "250 OK"


def authenticate(server, session, envelope, mechanism, data):
    return AuthResult(success=(data.login, data.password) == (b"ops", b"p@ss word"), handled=False)


port, security = int(sys.argv[1]), sys.argv[2]
options = {}
if security != "plain":
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain("cert.pem", "key.pem")
    options = {"authenticator": authenticate, "auth_required": True}
    if security == "tls":
        options.update(ssl_context=context, auth_require_tls=False)
    else:
        options.update(tls_context=context, require_starttls=True)
Controller(Saver(), hostname="127.0.0.1", port=port, ready_timeout=30, **options).start()
print("ready", flush=True)
threading.Event().wait()
