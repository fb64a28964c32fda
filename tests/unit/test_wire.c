#include "tests/unit/test.h"

#include "proto/wire.h"

#define BYTES(literal) ((struct span){literal, sizeof(literal) - 1})

static void assert_golden(struct wire_message message, struct span golden)
{
    struct buf encoded = {0}, again = {0};
    wire_encode(&encoded, &message);
    assert_int_equal(encoded.size, golden.size);
    assert_memory_equal(encoded.data, golden.data, golden.size);

    struct wire_message decoded;
    assert_int_equal(wire_decode(&decoded, golden), WIRE_OK);
    wire_encode(&again, &decoded);
    assert_true(span_equal(buf_span(&again), golden));
    for (size_t size = 0; size < golden.size; size++)
        assert_int_equal(wire_decode(&decoded, (struct span){golden.data, size}), WIRE_MALFORMED);
    buf_free(&encoded);
    buf_free(&again);
}

TEST(version_1_keeps_its_bytes)
{
    struct buf seqs = {0};
    wire_add_seq(&seqs, 0x0102);
    assert_golden(
        (struct wire_message){
            .type = WIRE_HELLO, .name = span_of("w"), .session = 5, .seqs = buf_span(&seqs)},
        BYTES("\x95\x01\x00\xa1w\x05\xc4\x08\x02\x01\0\0\0\0\0\0"));
    assert_int_equal(wire_seq_at(buf_span(&seqs), 0), 0x0102);
    buf_free(&seqs);
    assert_golden((struct wire_message){.type = WIRE_FATAL, .text = span_of("no")},
                  BYTES("\x93\x01\x02\xa2no"));
    assert_golden((struct wire_message){.type = WIRE_BYE}, BYTES("\x92\x01\x03"));
    assert_golden((struct wire_message){.type = WIRE_WHO}, BYTES("\x92\x01\x04"));
    assert_golden((struct wire_message){.type = WIRE_WELCOME,
                                        .name = span_of("r"),
                                        .session = 5,
                                        .text = span_of("u"),
                                        .beat_ms = 1000},
                  BYTES("\x96\x01\x05\xa1r\x05\xa1u\xcd\x03\xe8"));
    assert_golden((struct wire_message){.type = WIRE_WELCOME,
                                        .name = span_of("r"),
                                        .text = span_of("u"),
                                        .run_id = span_of("i")},
                  BYTES("\x97\x01\x05\xa1r\x00\xa1u\x00\xa1i"));
    assert_golden(
        (struct wire_message){
            .type = WIRE_POLICY, .generation = 2, .version = 3, .text = span_of("m")},
        BYTES("\x95\x01\x06\x02\x03\xa1m"));
    assert_golden((struct wire_message){.type = WIRE_TASK, .seq = 300, .source = 1, .example = 9},
                  BYTES("\x95\x01\x07\xcd\x01\x2c\x01\x09"));
    assert_golden((struct wire_message){.type = WIRE_CANCEL, .seq = 4}, BYTES("\x93\x01\x08\x04"));
    assert_golden((struct wire_message){.type = WIRE_END, .failed = 1, .text = span_of("x")},
                  BYTES("\x94\x01\x09\x01\xa1x"));
}

TEST(what_was_added_to_version_1_comes_last)
{
    assert_golden((struct wire_message){.type = WIRE_TASK, .seq = 3, .example = 9, .replica = 2},
                  BYTES("\x96\x01\x07\x03\x00\x09\x02"));
    assert_golden((struct wire_message){.type = WIRE_REPLICAS, .list = span_of("[]")},
                  BYTES("\x93\x01\x0a\xa2[]"));
    struct buf list = {0};
    struct wire_progress progress = {7, 1, 2};
    wire_add_record(&list, &progress);
    assert_golden((struct wire_message){.type = WIRE_STATUS,
                                        .credit = 4,
                                        .text = span_of(""),
                                        .report = span_of(""),
                                        .set_aside = span_of(""),
                                        .capacity = 5,
                                        .progress = buf_span(&list)},
                  BYTES("\x9a\x01\x01\x04\x00\xa0\xc4\x00\xa0\x00\x05\xc4\x18"
                        "\x07\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0"));
    assert_true(wire_record_at(buf_span(&list), 0, &progress) && progress.replica == 2);
    assert_false(wire_record_at(buf_span(&list), 1, &progress));
    buf_free(&list);
}

TEST(a_status_needs_only_its_first_three_fields)
{
    struct wire_message status;
    assert_int_equal(wire_decode(&status, BYTES("\x95\x01\x01\x40\x02\xa1t")), WIRE_OK);
    assert_int_equal(status.credit, 64);
    assert_int_equal(status.trouble, TROUBLE_REDIS);
    assert_span(status.text, "t");
}

TEST(later_fields_are_ignored_and_other_versions_are_told_apart)
{
    struct wire_message message;
    assert_int_equal(wire_decode(&message, BYTES("\x94\x01\x08\x04\x81\xa1k\xc0")), WIRE_OK);
    assert_int_equal(message.seq, 4);
    assert_int_equal(wire_decode(&message, BYTES("\x92\x02\x03")), WIRE_OTHER_VERSION);
}

TEST(malformed_messages_are_refused)
{
    const struct span refused[] = {
        BYTES("\x92\x01\x0b"),                  /* No such type. */
        BYTES("\x92\x01\x08"),                  /* A field is missing. */
        BYTES("\x93\x01\x08\xff"),              /* Negative. */
        BYTES("\x93\x01\x02\xa1\xff"),          /* Not UTF-8. */
        BYTES("\x92\x01\x03\x00"),              /* Something follows. */
        BYTES("\x95\x01\x00\xa0\x00\xc4\x01z"), /* Part of a seq. */
        BYTES("\xdd\xff\xff\xff\xff"),          /* Promises four billion elements. */
    };
    struct wire_message message;
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_int_equal(wire_decode(&message, refused[i]), WIRE_MALFORMED);

    char nested[4096] = "\x93\x01\x03";
    memset(nested + 3, 0x91, sizeof nested - 4);
    assert_int_equal(wire_decode(&message, (struct span){nested, sizeof nested}), WIRE_MALFORMED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_1_keeps_its_bytes),
        cmocka_unit_test(what_was_added_to_version_1_comes_last),
        cmocka_unit_test(a_status_needs_only_its_first_three_fields),
        cmocka_unit_test(later_fields_are_ignored_and_other_versions_are_told_apart),
        cmocka_unit_test(malformed_messages_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
