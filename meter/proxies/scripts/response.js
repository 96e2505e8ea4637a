// Cuts a JSON or event-stream response down to what its verdict and its price need.

import pruner from 'pruner.js';

// A stream of task updates can go on for hours, and its log line has to end.
const MAX_KEPT_CHARACTERS = 1024 * 1024;
// What njs allocates for each event and each message that is read, measured and rounded up.
const EVENT_BYTES = 1024;
const MESSAGE_BYTES = 16 * 1024;
const LF = 0x0a, CR = 0x0d, COLON = 0x3a;
const FIELDS = ['', 'data', 'event', 'id', 'retry'];  // the first is a comment's
const LONGEST_FIELD = 'retry'.length;
// How the SDKs begin the events that come by the thousand. Knowing them spares a reader for each.
const CHATTER = /^ ?\{("jsonrpc":"2\.0",)?"method":"notifications\/(progress|message)"/;
const CHATTER_BYTES = 56;

function responseShape() {
    const KEEP = pruner.KEEP, BLANK = pruner.BLANK;
    const error = {keys: {code: KEEP, message: BLANK}};
    // Unknown keys stay, since they make these two namespaces malformed.
    const _meta = {keys: {
        meter: {keys: {usage: {keys: {}, others: KEEP}}, others: BLANK},
        salvor: {
            keys: {sleep_until: KEEP, suspend: {keys: {kind: KEEP}, others: BLANK}},
            others: BLANK,
        },
    }};
    const toolResult = {resultType: KEEP, isError: KEEP, content: BLANK, _meta};
    const task = {taskId: KEEP, status: KEEP, error, result: {keys: toolResult}};
    const result = {keys: Object.assign({task: {keys: task}}, toolResult, task)};
    const keys = {jsonrpc: KEEP, id: KEEP, method: KEEP, error, result, params: {keys: task}};
    return {keys, items: {keys}};
}

function JsonReader() {
    this.message = new pruner.Pruner(responseShape());
}

JsonReader.prototype.feed = function (bytes) {
    this.message.feed(bytes);
};

JsonReader.prototype.memoryBytes = function () {
    return MESSAGE_BYTES;
};

JsonReader.prototype.finish = function () {
    const body = this.message.result();
    return body === null ? {truncated: true} : {body};
};

function StreamReader() {
    this.shape = responseShape();
    this.message = null;  // the data of the event being read
    this.inChatter = false;
    this.events = 0;
    this.messages = 0;
    this.field = '';  // the line's field name, as far as it has been read
    this.inValue = false;
    this.afterCr = false;
    this.atStart = true;
    this.hadId = false;
    this.hadStrayLine = false;
    this.kept = [];
    this.keptCharacters = 0;
    this.truncated = false;
}

StreamReader.prototype.feed = function (bytes) {
    let at = 0, lf = -1, cr = -1, end;
    // A stream may open with a byte order mark.
    while (this.atStart && at < bytes.length) {
        this.atStart = bytes[at] === 0xef || bytes[at] === 0xbb || bytes[at] === 0xbf;
        at += this.atStart ? 1 : 0;
    }
    while (at < bytes.length) {
        if (this.afterCr && bytes[at] === LF) {
            this.afterCr = false;
            at++;
            continue;
        }
        lf = lf < at ? find(bytes, LF, at) : lf;
        cr = cr < at ? find(bytes, CR, at) : cr;
        end = Math.min(lf, cr);
        this.readLine(bytes, at, end);
        this.afterCr = end < bytes.length && end === cr;
        if (end < bytes.length) {
            this.endLine();
        }
        at = end + 1;
    }
};

StreamReader.prototype.memoryBytes = function () {
    return this.events * EVENT_BYTES + this.messages * MESSAGE_BYTES;
};

function find(bytes, byte, from) {
    const index = bytes.indexOf(byte, from);
    return index < 0 ? bytes.length : index;
}

StreamReader.prototype.readLine = function (bytes, at, end) {
    while (!this.inValue && at < end) {
        if (bytes[at] === COLON || this.field.length > LONGEST_FIELD) {
            this.inValue = true;
        } else {
            this.field += String.fromCharCode(bytes[at]);
        }
        at++;
    }
    if (this.field !== 'data' || at === end || this.inChatter) {
        return;
    }
    if (this.message === null) {
        this.inChatter = CHATTER.test(bytes.toString('utf8', at, Math.min(end, at + CHATTER_BYTES)));
        if (this.inChatter) {
            return;
        }
        this.message = new pruner.Pruner(this.shape);
        this.messages++;
    }
    this.message.feed(bytes.slice(at, end));
};

StreamReader.prototype.endLine = function () {
    if (this.field === '' && !this.inValue) {
        this.endEvent();
    }
    this.hadId = this.hadId || this.field === 'id';
    this.hadStrayLine = this.hadStrayLine || FIELDS.indexOf(this.field) < 0;
    this.field = '';
    this.inValue = false;
};

StreamReader.prototype.endEvent = function () {
    const message = this.message;
    this.message = null;
    this.inChatter = false;
    this.events++;
    if (message === null || message.isEmpty()) {
        return;
    }
    const text = message.result();
    if (text === null || this.keptCharacters > MAX_KEPT_CHARACTERS) {
        this.truncated = true;
    } else if (bearsOnVerdict(message.members)) {
        this.kept.push('data: ' + text + '\n\n');
        this.keptCharacters += text.length;
    }
};

// Progress, log messages and the server's own requests do not.
function bearsOnVerdict(members) {
    if (!members || !members.method || members.result || members.error) {
        return true;
    }
    const method = JSON.parse(members.method);
    return typeof method !== 'string' || method.startsWith('notifications/tasks');
}

StreamReader.prototype.finish = function () {
    // A stream cut inside a field's name has lost nothing yet.
    if (this.inValue || !FIELDS.some(name => name.startsWith(this.field))) {
        this.endLine();
    }
    this.endEvent();
    // The comment shows that the stream was recorded, and the id that a client could resume it.
    const half = {body: ': recorded\n' + (this.hadId ? 'id: present\n\n' : '\n') + this.kept.join('')};
    // Without this, a body that was never a stream would pass for a cancelled call.
    if (this.truncated || (this.hadStrayLine && this.kept.length === 0)) {
        half.truncated = true;
    }
    return half;
};

export default {JsonReader, StreamReader};
