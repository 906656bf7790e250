// Makes one call with the unmodified stripe-node SDK, and prints what came of it as JSON.
// Usage: GATEWAY_KEY=... node call.mjs PORT RESOURCE.METHOD JSON_ARRAY_OF_ARGUMENTS
import Stripe from "stripe";

const [port, call, encodedArguments] = process.argv.slice(2);
const [resource, method] = call.split(".");

const stripe = new Stripe(process.env.GATEWAY_KEY, {
  host: "127.0.0.1",
  port: Number(port),
  protocol: "http",
  // Otherwise the SDK writes an id file into the home directory.
  telemetry: false,
});

// "request" fires for the SDK's own retries too; "response" only for the last answer.
const outcome = { attempts: 0 };
stripe.on("request", () => (outcome.attempts += 1));
stripe.on("response", ({ status }) => (outcome.status = status));

try {
  outcome.result = await stripe[resource][method](...JSON.parse(encodedArguments));
} catch (error) {
  if (!(error instanceof Stripe.errors.StripeError)) throw error;
  const { type, code, param, message, raw } = error;
  outcome.error = { type, code, param, message, gateway: raw.gateway };
}
process.stdout.write(JSON.stringify(outcome));
