#include "envs/env.h"
#include "envs/registry.h"
#include "tests/unit/test.h"

TEST(an_extension_comes_before_a_built_in_name_and_the_rest_are_packages)
{
    assert_string_equal(registry_type_of("someone/AI2_arc@1.0")->name, "ai2-arc");
    assert_ptr_equal(registry_type_of("ai2-arc@1.toml"), &CUSTOM_TYPE);
    assert_ptr_equal(registry_type_of("ai2-arc@1.py"), &HOSTED_TYPE);
    assert_ptr_equal(registry_type_of("wordle"), &HOSTED_TYPE);
}

TEST(a_stored_kind_that_is_unknown_or_out_of_place_is_refused)
{
    const char *const headers[] = {
        "{\"name\":\"game\",\"kind\":\"lua\",\"definition\":{},\"args\":{}}\n",
        "{\"name\":\"game\",\"kind\":\"ai2-arc\",\"definition\":{},\"args\":{}}\n",
        "{\"name\":\"python\",\"args\":{}}\n",
    };
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        struct error err = {0};
        assert_null(env_thaw(span_of(headers[i]), NULL, &err));
        assert_contains(err.text, "this release has no environment");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_extension_comes_before_a_built_in_name_and_the_rest_are_packages),
        cmocka_unit_test(a_stored_kind_that_is_unknown_or_out_of_place_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
