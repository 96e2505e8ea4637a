// nginx's entry points: `observe` watches a response go by, and `record` makes its log line.
// njs runs this file afresh for each request, so its variables belong to one exchange.

import crypto from 'crypto';
import request from 'request.js';
import response from 'response.js';

// nginx keeps a copy of every chunk that a script has seen until the request ends. Past this
// much the script lets go, the rest passes untouched, and the record says "truncated".
const MAX_MEMORY_BYTES = 64 * 1024 * 1024;
// What njs itself allocates for each chunk, measured and rounded up.
const CHUNK_OVERHEAD_BYTES = 1024;

let reader = null;
let seenBytes = 0;
let chunks = 0;
let gaveUp = false;

function isStream(r) {
    return /^\s*text\/event-stream/i.test(r.variables.upstream_http_content_type || '');
}

function isCompressed(r) {
    return !/^(identity)?$/i.test(r.variables.upstream_http_content_encoding || '');
}

function newReader(r) {
    return isStream(r) ? new response.StreamReader() : new response.JsonReader();
}

function observe(r, bytes, flags) {
    r.sendBuffer(bytes, flags);
    if (r.method !== 'POST') {
        r.done();
        return;
    }
    // A fault in here must cost the record its body, never the client its response.
    try {
        reader = reader || newReader(r);
        seenBytes += bytes.length;
        chunks++;
        const overhead = chunks * CHUNK_OVERHEAD_BYTES + reader.memoryBytes();
        gaveUp = seenBytes + overhead > MAX_MEMORY_BYTES || (chunks === 1 && isCompressed(r));
        if (!gaveUp) {
            reader.feed(bytes);
        }
    } catch (unreadable) {
        gaveUp = true;
    }
    if (gaveUp) {
        r.done();
    }
}

function requestHalf(r) {
    const half = {method: 'POST', headers: {}};
    ['mcp-protocol-version', 'mcp-method', 'mcp-name', 'mcp-session-id'].forEach(name => {
        half.headers[name] = r.variables['meter_' + name.replace(/-/g, '_')] || undefined;
    });
    const kept = r.variables.meter_kept_arguments.split(' ').filter(name => name !== '');
    let body;
    try {
        // Keyed by the token, so that a reader of the log cannot test guesses at the arguments.
        body = request.cut(r.requestBuffer, kept, 'meter ' + r.variables.meter_token);
    } catch (inFileOrUnreadable) {
        body = null;
    }
    return Object.assign(half, body === null ? {truncated: true} : {body, arguments_kept: kept});
}

function responseHalf(r) {
    const status = Number(r.variables.status);
    const succeeded = status >= 200 && status < 300;
    const stream = isStream(r);
    // A client that hangs up between the headers and the body leaves the outcome unknown.
    const wasEmpty = seenBytes === 0 && !gaveUp && (chunks > 0 || status === 202 || status === 204);
    if (!stream && wasEmpty) {
        return {status};
    }
    let read;
    try {
        read = (reader || newReader(r)).finish();
    } catch (unreadable) {
        read = {truncated: true};
    }
    if (gaveUp) {
        read.truncated = true;
    }
    if (!succeeded && read.truncated) {
        return {status};  // an error page: the status says it all
    }
    const headers = {'content-type': stream ? 'text/event-stream' : 'application/json'};
    return Object.assign({status, headers}, read);
}

function keySha256(r) {
    const header = r.rawVariables.meter_key;
    const prefix = /^bearer +/i.exec(header.toString());
    const key = prefix ? header.slice(prefix[0].length) : header;
    return key.length ? crypto.createHash('sha256').update(key).digest('hex') : undefined;
}

function record(r) {
    return JSON.stringify({
        id: r.variables.meter_id,
        time: r.variables.meter_time,
        customer: r.rawVariables.meter_customer.toString() || undefined,
        server: r.variables.meter_server || undefined,
        key_sha256: keySha256(r),
        request: requestHalf(r),
        response: responseHalf(r),
    });
}

export default {observe, record};
