/* Encode telemetry reports, decode them in full and in part, and reject truncated ones. */
#include <string.h>

#include "messages.h"
#include "pb_decode.h"
#include "pb_encode.h"
#include "runtime.h"

PB_BIND(Reading, Reading, AUTO)
PB_BIND(Report, Report, 2)
PB_BIND(Header, Header, AUTO)

static pb_byte_t line[20];

static bool write_log(pb_ostream_t *stream, const pb_field_t *field, void *const *unused) {
    return pb_encode_tag_for_field(stream, field) && pb_encode_string(stream, line, sizeof line);
}

static bool read_log(pb_istream_t *stream, const pb_field_t *field, void **unused) {
    pb_byte_t found[sizeof line];
    return pb_read(stream, found, sizeof found) && !memcmp(found, line, sizeof line);
}

static void fill(Report *sent, unsigned round) {
    *sent = (Report){.device = "pump-7", .log.funcs.encode = write_log};
    sent->time = (uint64_t)next_random() << round % 32;
    sent->is_charging = round % 3 == 0;
    for (; sent->readings_count < round % 7; sent->readings_count++)
        sent->readings[sent->readings_count] = (Reading){round, next_random(), round & 1, 0.5f};
    for (; sent->deltas_count < round % 9; sent->deltas_count++)
        sent->deltas[sent->deltas_count] = (int32_t)next_random() >> 20;
    sent->token.size = round % 13;
    sample_text(sent->token.bytes, sent->token.size);
    sample_text(line, sizeof line);
    if (round % 2) {
        sent->which_event = Report_serial_tag;
        sent->event.serial = ~sent->time;
    } else {
        sent->which_event = Report_alarm_tag;
        sent->event.alarm = (Reading){.channel = 3, .value = -40};
    }
}

static size_t encode(const Report *message, pb_byte_t *buffer, size_t room) {
    size_t size;
    pb_ostream_t output = pb_ostream_from_buffer(buffer, room);
    CHECK(pb_get_encoded_size(&size, &Report_msg, message));
    CHECK(pb_encode_ex(&output, &Report_msg, message, PB_ENCODE_DELIMITED));
    CHECK(output.bytes_written > size);
    return output.bytes_written;
}

static bool decode(const pb_msgdesc_t *type, void *message, const pb_byte_t *bytes, size_t size) {
    pb_istream_t input = pb_istream_from_buffer(bytes, size);
    return pb_decode_ex(&input, type, message, PB_DECODE_DELIMITED);
}

int main(void) {
    for (unsigned round = 0; round < 40; round++) {
        pb_byte_t wire[400], again[400];
        Report sent, received = {.log.funcs.decode = read_log};
        Header header;
        fill(&sent, round);
        size_t size = encode(&sent, wire, sizeof wire);
        CHECK(!decode(&Report_msg, &received, wire, size - 1));
        CHECK(decode(&Report_msg, &received, wire, size) && received.time == sent.time);
        received.log.funcs.encode = write_log;
        CHECK(encode(&received, again, sizeof again) == size && !memcmp(wire, again, size));
        CHECK(decode(&Header_msg, &header, wire, size) && !strcmp(header.device, sent.device));
        digest(wire, size);
    }
    return report();
}
