/* The messages of a telemetry protocol, in the form that nanopb's generator gives them. */
#include "pb.h"

typedef struct {
    uint32_t channel;
    int32_t value;
    bool has_scale;
    float scale;
} Reading;

typedef struct {
    char device[16];
    uint64_t time;
    pb_size_t readings_count;
    Reading readings[6];
    pb_size_t deltas_count;
    int32_t deltas[8];
    PB_BYTES_ARRAY_T(12) token;
    pb_size_t which_event;
    union {
        uint64_t serial;
        Reading alarm;
    } event;
    bool is_charging;
    pb_callback_t log;
} Report;

/* What an older receiver knows of a report. */
typedef struct {
    char device[16];
} Header;

#define Reading_FIELDLIST(X, a)                \
    X(a, STATIC, REQUIRED, UINT32, channel, 1) \
    X(a, STATIC, REQUIRED, SINT32, value, 2)   \
    X(a, STATIC, OPTIONAL, FLOAT, scale, 3)
#define Reading_CALLBACK NULL
#define Reading_DEFAULT (const pb_byte_t *)"\x1d\x00\x00\x80\x3f\x00" /* scale = 1 */

#define Report_FIELDLIST(X, a)                                     \
    X(a, STATIC, SINGULAR, STRING, device, 1)                      \
    X(a, STATIC, SINGULAR, UINT64, time, 2)                        \
    X(a, STATIC, REPEATED, MESSAGE, readings, 3)                   \
    X(a, STATIC, REPEATED, INT32, deltas, 4)                       \
    X(a, STATIC, SINGULAR, BYTES, token, 5)                        \
    X(a, STATIC, ONEOF, FIXED64, (event, serial, event.serial), 6) \
    X(a, STATIC, ONEOF, MESSAGE, (event, alarm, event.alarm), 7)   \
    X(a, STATIC, SINGULAR, BOOL, is_charging, 8)                   \
    X(a, CALLBACK, REPEATED, STRING, log, 9)
#define Report_CALLBACK pb_default_field_callback
#define Report_DEFAULT NULL
#define Report_readings_MSGTYPE Reading
#define Report_event_alarm_MSGTYPE Reading
enum { Report_serial_tag = 6, Report_alarm_tag = 7 };

#define Header_FIELDLIST(X, a) X(a, STATIC, SINGULAR, STRING, device, 1)
#define Header_CALLBACK NULL
#define Header_DEFAULT NULL

extern const pb_msgdesc_t Reading_msg, Report_msg, Header_msg;
