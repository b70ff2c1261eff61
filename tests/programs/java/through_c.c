/* The native method of Parked.java and Chains.java, which calls back into Java. */
#include <jni.h>

static __attribute__((noinline)) jint call_back(JNIEnv *env, jclass class, jint number)
{
    jmethodID method = (*env)->GetStaticMethodID(env, class, "fromC", "(I)I");
    return (*env)->CallStaticIntMethod(env, class, method, number) + 1;
}

JNIEXPORT jint JNICALL Java_Parked_throughC(JNIEnv *env, jclass class, jint number)
{
    return call_back(env, class, number) + 1;
}

JNIEXPORT jint JNICALL Java_Chains_throughC(JNIEnv *env, jclass class, jint number)
{
    return call_back(env, class, number) + 2;
}
